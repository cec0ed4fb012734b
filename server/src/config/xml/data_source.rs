//! A `dataSource` bean of any class: where its database is, and the login.
//!
//! Invariant: no notice quotes a property's value, since a URL may hold a password too.

use std::collections::BTreeMap;

use cairn_broker::store::SqlUrl;

use super::cursor::{Element, SPRING};
use crate::config::{Severity, value};

/// The database that ActiveMQ makes when it is given none.
const DEFAULT_DERBY: &str = "derbydb";
/// Each in lower case, with the name that it is filed under.
const PROPERTIES: [(&str, &str); 11] = [
    ("url", "url"),
    ("jdbcurl", "url"),
    ("user", "user"),
    ("username", "user"),
    ("password", "password"),
    ("servername", "host"),
    ("servernames", "host"),
    ("portnumber", "port"),
    ("portnumbers", "port"),
    ("port", "port"),
    ("databasename", "database"),
];
/// Without a URL, a part of the class's name tells the product.
const SCHEMES: [(&str, &str); 9] = [
    ("postgres", "postgresql"),
    ("mysql", "mysql"),
    ("mariadb", "mariadb"),
    ("oracle", "oracle"),
    ("sqlserver", "sqlserver"),
    ("jtds", "sqlserver"),
    ("sybase", "sybase"),
    ("db2", "db2"),
    ("derby", "derby"),
];

#[expect(clippy::large_enum_variant, reason = "one is made, once")]
pub(super) enum DataSource {
    Url(SqlUrl),
    /// Embedded Derby, with the name of its database.
    Derby(String),
}

/// The `dataSource` of a store. `None` if it is wrong, which has been reported.
pub(super) fn read(store: &mut Element) -> Option<DataSource> {
    if store.has("dataSource") {
        let id = store.attribute("dataSource", value::word)?;
        let id = id.strip_prefix('#').unwrap_or(&id);
        let found = store.referenced_bean(id, read_bean);
        if found.is_none() {
            store.say(Severity::Error, "dataSource names no bean of this file; write dataSource=\"#ID\" and add <bean id=\"ID\"> with the properties url, username and password".to_owned());
        }
        return found.flatten();
    }
    let inline = store.child("dataSource", |wrapper| {
        let bean = wrapper.in_namespace(SPRING, |wrapper| wrapper.child("bean", read_bean));
        wrapper.one_of([bean]).flatten()
    });
    inline.unwrap_or_else(|| Some(DataSource::Derby(DEFAULT_DERBY.to_owned())))
}

fn read_bean(bean: &mut Element) -> Option<DataSource> {
    let class = bean.attribute("class", value::word).unwrap_or_default().to_ascii_lowercase();
    bean.no_effect(
        &["destroy-method", "init-method", "lazy-init", "scope", "singleton"],
        "it concerns Spring",
    );
    bean.unsupported(&["constructor-arg"], "give url, username and password as <property> of this bean");
    let mut given = BTreeMap::new();
    bean.children("property", |property| given.extend(read_property(property)));
    describe(&class, &given).map_err(|text| bean.say(Severity::Error, text)).ok()
}

fn read_property(property: &mut Element) -> Option<(&'static str, String)> {
    let name = property.attribute("name", value::word).unwrap_or_default();
    let lower = name.to_ascii_lowercase();
    let Some(&(_, key)) = PROPERTIES.iter().find(|(known, _)| *known == lower) else {
        // Passing over one of these could connect without TLS, or to the wrong tables.
        let matters =
            ["ssl", "tls", "schema", "properties", "initsql"].iter().any(|part| lower.contains(part));
        let (severity, verdict) = match matters {
            true => (Severity::Error, "is not supported: give it as a parameter of the url"),
            false => (Severity::Note, "has no effect: CairnMQ has its own drivers and connections"),
        };
        property.dismiss_whole(severity, format!("the property {name:?} {verdict}"));
        return None;
    };
    let text = property.hidden("value").or_else(|| property.child("value", Element::hidden_text).flatten());
    if text.is_none() {
        property.dismiss_whole(Severity::Error, format!("the property {name:?} needs value=\"...\""));
    }
    Some((key, text?))
}

fn describe(class: &str, given: &BTreeMap<&str, String>) -> Result<DataSource, String> {
    let get = |key| given.get(key).map(|text: &String| text.trim()).filter(|text| !text.is_empty());
    if let Some((key, _)) = given.iter().find(|(_, text)| text.starts_with("ENC(") && text.ends_with(')')) {
        let flag = if *key == "password" { ", or --store-password-file" } else { "" };
        return Err(format!(
            "an encrypted {key} is not supported. Use a ${{placeholder}} that the environment fills{flag}"
        ));
    }
    let text = match get("url") {
        Some(url) => url.to_owned(),
        None if class.contains("derby") && class.contains("embedded") => {
            return Ok(DataSource::Derby(get("database").unwrap_or(DEFAULT_DERBY).to_owned()));
        }
        None => {
            let (_, scheme) = SCHEMES.iter().find(|(part, _)| class.contains(part)).ok_or(
                "this dataSource does not say where its database is. Give it the property url, such as \
                 jdbc:postgresql://HOST/DATABASE",
            )?;
            let host = get("host").unwrap_or("localhost");
            // Port 0 is the driver's word for the usual one.
            let port =
                get("port").filter(|port| *port != "0").map(|port| format!(":{port}")).unwrap_or_default();
            format!("jdbc:{scheme}://{host}{port}/{}", get("database").unwrap_or_default())
        }
    };
    if let Some(embedded) = text.strip_prefix("jdbc:derby:").filter(|rest| !rest.starts_with("//")) {
        let name = embedded.split(';').next().unwrap_or_default();
        return Ok(DataSource::Derby(name.strip_prefix("directory:").unwrap_or(name).to_owned()));
    }
    let mut url: SqlUrl = text.parse()?;
    if let Some(user) = get("user") {
        url.set_user(user);
    }
    if let Some(password) = given.get("password").filter(|password| !password.is_empty()) {
        url.set_password(password);
    }
    Ok(DataSource::Url(url))
}
