//! What becomes of a request that is sent as a message, and ActiveMQ's `/api/message`.

use serde_json::{Value, json};

use super::harness::Site;

const MESSAGES: &str = "/api/v1/queues/q/messages";
const ENVELOPE: [(&str, &str); 1] = [("Content-Type", "application/vnd.cairnmq.message+json")];
const FORM: [(&str, &str); 1] = [("Content-Type", "application/x-www-form-urlencoded")];
const RECEIVE: &str = "/api/message/q?type=queue&readTimeout=0";

/// Takes the next message that fits the query, which must have these fields.
#[track_caller]
fn expect(site: &Site, query: &str, fields: &Value) {
    let batch = site.post(&format!("/api/v1/queues/q/fetch?{query}"), json!({})).json();
    for (name, value) in fields.as_object().unwrap() {
        assert_eq!(&batch["messages"][0][name], value, "{name} in {batch}");
    }
}

#[test]
fn a_raw_body_arrives_unchanged_with_the_headers_of_its_query() {
    let site = Site::start();
    let path = format!("{MESSAGES}?priority=7&correlation_id=c+1&reply_to=topic://r&n%C3%A4me=%26");
    let id = site.send("POST", &path, &FORM, "a=1&b=%20+\0😀".as_bytes()).json()["id"].clone();
    let fields = json!({"id": id, "text": "a=1&b=%20+\0😀", "priority": 7, "correlation_id": "c 1",
        "reply_to": "topic://r", "persistent": true, "properties": {"näme": "&"}});
    expect(&site, "", &fields);

    site.send("POST", MESSAGES, &[("Content-Type", "text/plain; charset=latin1")], b"caf\xe9");
    expect(&site, "", &json!({"body_type": "bytes", "base64": "Y2Fm6Q=="}));
    for query in ["priority=10", "persistent=yes", "a=1&a=2", "a=%E9", "time_to_live=-1"] {
        assert_eq!(site.send("POST", &format!("{MESSAGES}?{query}"), &[], b"").status, 400, "{query}");
    }
}

#[test]
fn a_message_in_json_keeps_the_types_of_its_properties() {
    let site = Site::start();
    let send =
        |message: &Value| site.send("POST", MESSAGES, &ENVELOPE, message.to_string().as_bytes()).status;
    let message = json!({"map": {"a": [1, "b"]}, "type": "t", "persistent": false,
        "properties": {"cups": 2, "big": i64::MAX, "price": 0.1, "paid": true, "none": null}});
    assert_eq!((send(&json!({"properties": {"cups": "2"}})), send(&message)), (201, 201));
    expect(&site, "selector=cups%3E1+AND+paid", &message);

    for wrong in
        [json!({"text": "", "base64": ""}), json!({"base64": "?"}), json!({"properties": {"a": u64::MAX}})]
    {
        assert_eq!(send(&wrong), 400, "{wrong}");
    }
}

#[test]
fn activemqs_send_and_receive_work_with_forms_paths_and_selectors() {
    let site = Site::start();
    site.send("POST", "/api/message/q?type=queue", &FORM, b"first");
    let sent =
        site.send("POST", "/api/message?destination=queue://q", &FORM, b"body=%3Ca%2F%3E&k=v&Set-Cookie=x");
    assert_eq!((sent.status, &*sent.text()), (200, "Message sent"));

    let got = site.send("DELETE", RECEIVE, &[("selector", "k = 'v'")], b"");
    assert_eq!((&*got.text(), got.header("id")), ("<a/>", sent.header("messageID")));
    let headers = ["destination", "k", "content-type", "set-cookie"].map(|name| got.header(name));
    assert_eq!(headers, [Some("queue://q"), Some("v"), Some("application/xml"), None]);
    assert!(got.header("content-security-policy").unwrap().starts_with("sandbox"));
    assert_eq!(site.get(RECEIVE).text(), "first");
    assert_eq!(site.get("/api/message").refusal(), "400 bad_request");
    assert_eq!(site.restart().get(RECEIVE).status, 204);
}

#[test]
fn a_client_id_keeps_a_topics_messages_between_receives_until_it_unsubscribes() {
    let site = Site::start();
    let receive = || site.get("/api/message/a/b?clientId=me&readTimeout=0");
    assert_eq!(receive().status, 204);
    ["1", "2", "3"].iter().for_each(|text| site.publish("topics/a.b", text));
    assert_eq!([receive().text(), receive().text()], ["1", "2"]);
    assert_eq!(site.send("POST", "/api/message?clientId=me&action=unsubscribe", &[], b"").status, 200);
    assert_eq!(receive().status, 204);
}

#[test]
fn no_other_site_can_send_or_take_a_message() {
    let site = Site::start();
    site.publish("queues/q", "mine");
    let browser = [("User-Agent", "Mozilla/5.0"), ("Accept-Language", "en")];
    let foreign: [&[_]; 5] = [
        &[("Origin", "http://other.example")],
        &[("Origin", "http://127.0.0.1:1")],
        &[("Origin", "null")],
        &[("Sec-Fetch-Site", "cross-site")],
        &[("Sec-Fetch-Site", "same-site")],
    ];
    for headers in foreign {
        assert_eq!(site.send("POST", MESSAGES, headers, b"x").refusal(), "403 forbidden", "{headers:?}");
    }
    for headers in foreign.into_iter().chain([&browser[..], &[("Referer", "http://other.example/")]]) {
        assert_eq!(site.send("GET", RECEIVE, headers, b"").refusal(), "403 forbidden", "{headers:?}");
    }
    assert_eq!(site.send("HEAD", RECEIVE, &[], b"").status, 405);

    let origin = format!("http://{}", site.address);
    assert_eq!(
        site.send("GET", RECEIVE, &[("Origin", &origin), ("Sec-Fetch-Site", "same-origin")], b"").text(),
        "mine"
    );
    assert_eq!(site.get(RECEIVE).status, 204);
}

#[test]
fn a_client_id_keeps_its_messages_when_a_receive_is_given_up() {
    let site = Site::start();
    let receive = || site.get("/api/message/news?clientId=me&readTimeout=0");
    assert_eq!(receive().status, 204);
    drop(site.begin("GET", "/api/message/news?clientId=me", &[], b""));
    // It gets its turn only once the server has seen the other client go.
    assert_eq!(receive().status, 204);
    ["1", "2"].iter().for_each(|text| site.publish("topics/news", text));
    assert_eq!([receive().text(), receive().text()], ["1", "2"]);
}
