//! Spring's `<beans>`, which surrounds the broker: property files, other beans and imports.

use std::io::ErrorKind;
use std::path::Path;

use super::cursor::{ACTIVEMQ, Element};
use super::{broker, property_file, text};
use crate::config::{Config, HttpConfig, Severity, value};

const PLACEHOLDER_CLASS: &str = "org.springframework.beans.factory.config.PropertyPlaceholderConfigurer";

pub(super) fn read(beans: &mut Element, config: &mut Config) {
    // First, wherever they stand: the rest may use their placeholders.
    beans.beans_of_class(PLACEHOLDER_CLASS, read_placeholder_bean);
    beans.children("import", |import| read_import(import, config));
    beans.no_effect(&["description"], "it is a comment");
    if beans.in_namespace(ACTIVEMQ, |beans| beans.child("broker", |it| broker::read(it, config))).is_none() {
        beans.say(Severity::Error, format!("the file has no <broker xmlns=\"{ACTIVEMQ}\">"));
    }
    beans.skip_referenced();
    beans.children("bean", |bean| {
        let class = bean.attribute("class", value::word).unwrap_or_default();
        bean.dismiss_whole(
            Severity::Warning,
            format!("the bean {class:?} has no effect: CairnMQ loads no Java class"),
        );
    });
}

fn read_placeholder_bean(bean: &mut Element) {
    bean.attribute("class", value::word);
    bean.children("property", |property| match property.required("name", value::word).as_deref() {
        Some("location" | "locations") => read_locations(property),
        Some(name @ "ignoreResourceNotFound") => property.dismiss_whole(
            Severity::Note,
            format!("{name} has no effect: a missing file is always passed over"),
        ),
        Some(name) => property.dismiss_whole(
            Severity::Error,
            format!("the property {name:?} is not supported: only `locations` is read; remove it"),
        ),
        None => {}
    });
}

fn read_locations(property: &mut Element) {
    let read_value = |value: &mut Element| {
        if let Some(location) = value.text() {
            load(value, &location);
        }
    };
    if let Some(location) = property.attribute("value", value::word) {
        load(property, &location);
    }
    property.children("value", read_value);
    property.child("list", |list| list.children("value", read_value));
}

pub(in crate::config) fn load(element: &Element, location: &str) {
    // ActiveMQ's class path begins with its conf directory.
    let conf = element.reading.placeholders.borrow().expand("${activemq.conf}").unwrap_or_default();
    let path = match location.split_once(':') {
        Some(("file", path)) => path.strip_prefix("//").unwrap_or(path).into(),
        Some(("classpath", path)) => Path::new(&conf).join(path.trim_start_matches('/')),
        None => Path::new(&conf).join(location),
        Some(_) => {
            let text = "a property file is never fetched; copy it here and name it with file:";
            return element.say(Severity::Error, text.to_owned());
        }
    };
    let entries = match text::read_bounded(&path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => {
            return element
                .say(Severity::Warning, format!("the property file {path:?} is missing, and passed over"));
        }
        Err(cause) => Err(cause.to_string()),
        Ok(bytes) => property_file::parse(&bytes),
    };
    match entries {
        Ok(entries) => element.reading.placeholders.borrow_mut().properties.extend(entries),
        Err(cause) => {
            element.say(Severity::Error, format!("cannot read the property file {path:?}: {cause}"))
        }
    }
}

fn read_import(import: &mut Element, config: &mut Config) {
    let Some(resource) = import.required("resource", value::word) else { return };
    if matches!(resource.rsplit(['/', ':']).next(), Some("jetty.xml" | "jetty-spring.xml")) {
        config.http = Some(HttpConfig::default());
        let text = "turns on CairnMQ's own console and HTTP API, and is not read: --http sets their address, \
                    and their users are the broker's";
        import.say(Severity::Warning, format!("{resource:?} {text}"));
    } else {
        let advice = "it may define routes or access rules. Copy what the broker needs into this file";
        import.say(Severity::Error, format!("importing {resource:?} is not supported: {advice}"));
    }
}
