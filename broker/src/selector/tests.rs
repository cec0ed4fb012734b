use super::*;
use crate::message::{EndpointId, MessageId, Properties, Value};

fn message() -> Message {
    let producer = Arc::new(EndpointId { connection: "ID:host".into(), session: 1, value: 2 });
    let mut message = Message::new(MessageId { producer, sequence: 3 }, Destination::topic("sent"));
    message.type_name = Some("order".into());
    message.properties = Properties::from_pairs(&[
        ("n", Value::Int(5)),
        ("tiny", Value::Byte(5)),
        ("short", Value::Short(5)),
        ("least", Value::Long(i64::MIN)),
        ("tenth", Value::Float(0.1)),
        ("rush", Value::Bool(true)),
        ("城市", Value::String("北京😀".into())),
        ("owner", Value::String("O'Brien_1%".into())),
        ("digits", Value::String("5".into())),
        ("many", Value::String("a".repeat(40_000))),
        ("raw", Value::Bytes(vec![1])),
    ])
    .unwrap();
    message
}

fn picks(selector: &str) -> bool {
    Selector::parse(selector).unwrap().matches(&message(), &Destination::queue("held"), 2).unwrap()
}

/// Checks rows that begin with `+` for true, `-` for false and `?` for unknown.
fn check(table: &str) {
    for row in table.trim().lines().map(str::trim) {
        let (mark, selector) = row.split_at(1);
        let found = (picks(selector), picks(&format!("NOT ({selector})")));
        assert_eq!(found, (mark == "+", mark == "-"), "{row}");
    }
}

fn refusal(selector: &str) -> String {
    Selector::parse(selector).unwrap_err().to_string()
}

#[test]
fn numbers_of_every_width_and_spelling_compare_by_value() {
    check(
        "+ n = tiny AND tiny = n AND short = tiny AND 5.0 = short AND -tiny = -5
         + n = 0x5 AND n = 05 AND n = 5L AND 010 = 8 AND 0L = 0 AND 0xFL = 15 AND n = 5. AND n = .5e+1
         + n = 5f AND n = 5D AND tenth = 0.1f AND tenth <> 0.1 AND 0.0 = -0.0
         + least = -9223372036854775808 AND least < -9223372036854775807
         + n between 5 and 6 AND n NOT BETWEEN 6 AND 9
         - digits = 5
         - digits > 4
         + digits <> 5",
    );
}

#[test]
fn arithmetic_overflows_and_divides_by_zero_without_failing() {
    check(
        "+ n + 2 * 3 = 11 AND (n + 2) * 3 = 21 AND n - 2 - 1 = 2 AND n / 2 = 2.5 AND n % 3 = 2 AND --n = +5
         + 2147483647 + 1 < 0 AND 2147483647 + 1L > 0 AND -least = least AND least * -1 = least
         + n / 0 > 1e308 AND least / -1 > 0 AND least % -1 = 0
         - n % 0 >= 0
         + digits + n + 'x' = '55x'
         ? many + many = 'a'
         ? digits * 2 = 10",
    );
}

#[test]
fn an_absent_value_is_unknown_on_either_side() {
    check(
        "? absent
         ? absent = 1
         ? 1 <> absent
         ? absent = missing
         ? absent + 1 > 0
         ? absent NOT IN ('a')
         ? absent NOT LIKE 'a'
         ? n BETWEEN 1 AND absent
         - n BETWEEN absent AND 4
         + absent OR rush
         ? absent OR n = 6
         - absent AND n = 6
         ? absent AND rush
         + absent IS NULL AND N IS NULL AND raw IS NOT NULL",
    );
}

#[test]
fn not_binds_between_comparison_and_conjunction() {
    check(
        "+ NOT n = 6 AND NOT owner LIKE 'x' AND NOT n IS NULL
         - NOT n = 6 AND n = 6
         + n = 5 OR n = 6 AND n = 7
         + rush = NOT FALSE /* really */",
    );
    assert!(picks("n = 5 -- five\nAND rush") && picks(" "));
}

#[test]
fn patterns_and_lists_match_whole_strings() {
    check(
        "+ 城市 LIKE '北__' AND 城市 LIKE '%_😀' AND 城市 IN ('上海', '北京😀') AND '' LIKE '%%'
         + owner LIKE 'O''%r_e%!_1!%' ESCAPE '!' AND 'a!b' LIKE 'a!!b' ESCAPE '!' AND 'aaab' LIKE '%a_b%'
         - 'a' LIKE 'a%a'
         - owner LIKE 'o%'
         - digits LIKE '.'
         - n LIKE '5'",
    );
    assert!(!picks(&format!("many LIKE '{}%b%'", "%a".repeat(500))));
}

#[test]
fn headers_have_activemqs_names() {
    check(
        "+ JMSType = 'order' AND JMSPriority = 4 AND JMSDeliveryMode = 'PERSISTENT' AND JMSXGroupSeq = 0
         + JMSMessageID = 'ID:host:1:2:3' AND JMSDestination = 'topic://sent'
         + JMSRedelivered AND JMSXDeliveryCount = 3
         + JMSCorrelationID IS NULL AND JMSReplyTo IS NULL AND JMSXUserID IS NULL",
    );
}

#[test]
fn strings_are_converted_only_on_request() {
    assert!(picks("convert_string_expressions:digits = 5 AND 4.5 < digits AND rush = 'TRUE'"));
    assert!(!picks("convert_string_expressions:owner = 5"));
}

#[test]
fn a_refusal_gives_the_position_and_what_was_expected() {
    assert_eq!(refusal("城市 = "), "invalid selector at position 6 (its end): expected a name, a value or (");
    for (selector, wanted) in [
        ("n = 'open\n", r#"5 ("'open\n"): expected a '"#),
        ("(n = 1", "7 (its end): expected )"),
        ("n IN ()", "expected a string"),
        ("n != 1", "expected <>"),
        ("n = \"a\"", "single quotes"),
        ("rush AND 1 + 1", "10 (\"1 + 1\"): expected a condition"),
        ("n = NULL", "IS NULL"),
        ("n > 'a'", "expected a number"),
        ("n = 09", "octal"),
        ("n = 9223372036854775808", "fits a Java long"),
        ("n LIKE 'a' ESCAPE ''", "one character"),
        ("XPATH '/a'", "XPATH is not supported"),
        ("REGEX('a', n)", "functions are not supported"),
    ] {
        assert!(refusal(selector).contains(wanted), "{}", refusal(selector));
    }
}

#[test]
fn unreadable_properties_fail_only_a_selector_that_needs_them() {
    let mut message = message();
    message.properties = Properties::from_encoded(vec![0x7F; 4].into());
    let outcome = |text| Selector::parse(text).unwrap().matches(&message, &message.destination, 0);
    assert_eq!(outcome("JMSType = 'order'"), Ok(true));
    assert_eq!(outcome("n = 5"), Err(PropertiesError::CutOff));
}

#[test]
fn the_longest_and_deepest_selectors_fit_a_small_stack() {
    let work = || {
        assert!(picks(&format!("{}n = 5", "n = 4 OR ".repeat(5_000))));
        assert!(picks(&format!("{}0 = 25000", "n + ".repeat(5_000))));
        assert!(picks(&format!("rush{}", " = TRUE".repeat(5_000))));
        let nested =
            |depth| "FALSE OR TRUE AND TRUE = 1 < 1 + 1 * (".repeat(depth) + "n" + &")".repeat(depth);
        assert!(!picks(&nested(MAX_NESTING)));
        for too_deep in [nested(MAX_NESTING + 1), "NOT ".repeat(9_999), "-".repeat(9_999), "(".repeat(9_999)]
        {
            assert!(refusal(&too_deep).contains("nested at most"));
        }
        assert!(refusal(&"北".repeat(MAX_BYTES)).contains("at most 262144 bytes"));
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(work).unwrap().join().unwrap();
}

#[test]
fn any_text_is_read_or_refused_at_a_position_within_it() {
    let pieces: Vec<_> =
        "n|城市|'|0|x|9|.|e|L|f|-|+|/|*|%|(|)|=|<|,| |\n| NOT | IN | LIKE | IS |NULL| OR |😀"
            .split('|')
            .collect();
    let message = message();
    for seed in 0..20_000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let text: String = (0..random.usize(..9)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        match Selector::parse(&text) {
            Ok(selector) => {
                assert!(selector.matches(&message, &message.destination, 0).is_ok(), "seed {seed}")
            }
            Err(error) => assert!(error.position <= text.chars().count() + 1, "seed {seed}"),
        }
    }
}
