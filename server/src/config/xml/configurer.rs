//! Spring's placeholder configurers, which list the property files.

use std::io::ErrorKind;
use std::path::Path;

use super::cursor::Element;
use super::{property_file, text};
use crate::config::{Severity, value};

const CONTEXT: &str = "http://www.springframework.org/schema/context";
/// Each with whether it asks the environment before its files.
const CLASSES: [(&str, bool); 8] = [
    ("org.springframework.beans.factory.config.PropertyPlaceholderConfigurer", false),
    ("org.springframework.context.support.PropertySourcesPlaceholderConfigurer", true),
    ("org.jasypt.spring.properties.EncryptablePropertyPlaceholderConfigurer", false),
    ("org.jasypt.spring2.properties.EncryptablePropertyPlaceholderConfigurer", false),
    ("org.jasypt.spring3.properties.EncryptablePropertyPlaceholderConfigurer", false),
    ("org.jasypt.spring31.properties.EncryptablePropertyPlaceholderConfigurer", false),
    ("org.jasypt.spring4.properties.EncryptablePropertyPlaceholderConfigurer", false),
    ("org.jasypt.spring4.properties.EncryptablePropertySourcesPlaceholderConfigurer", true),
];
const PASSED_OVER: &str = "a missing file is always passed over";
const NEEDS_VALUE: &str = "a placeholder without a value is always an error";

pub(super) fn read(beans: &mut Element) {
    for (class, files_yield) in CLASSES {
        beans.beans_of_class(class, |bean| read_bean(bean, files_yield));
    }
    beans.in_namespace(CONTEXT, |beans| beans.children("property-placeholder", read_element));
}

fn read_element(element: &mut Element) {
    let files_yield = element.attribute("local-override", value::boolean) != Some(true);
    let_files_yield(element, files_yield);
    for location in element.attribute("location", value::word).unwrap_or_default().split_terminator(',') {
        load(element, location.trim());
    }
    element.no_effect(&["ignore-resource-not-found"], PASSED_OVER);
    element.no_effect(&["ignore-unresolvable"], NEEDS_VALUE);
    element.unsupported(
        &[
            "file-encoding",
            "null-value",
            "order",
            "properties-ref",
            "system-properties-mode",
            "trim-values",
            "value-separator",
        ],
        "remove it",
    );
}

fn read_bean(bean: &mut Element, mut files_yield: bool) {
    bean.attribute("class", value::word);
    bean.no_effect(&["lazy-init"], "it concerns Spring");
    bean.no_effect(&["constructor-arg"], "nothing is decrypted, and a password in ENC(...) is refused");
    bean.children("property", |property| {
        let Some(name) = property.required("name", value::word) else { return };
        let (severity, verdict) = match name.as_str() {
            "location" | "locations" => return read_locations(property),
            "systemPropertiesModeName" => {
                let modes =
                    [("SYSTEM_PROPERTIES_MODE_FALLBACK", false), ("SYSTEM_PROPERTIES_MODE_OVERRIDE", true)];
                files_yield = property.required("value", |text| value::choice(text, &modes)).unwrap_or(false);
                return;
            }
            "ignoreResourceNotFound" => (Severity::Note, format!("has no effect: {PASSED_OVER}")),
            "ignoreUnresolvablePlaceholders" => (Severity::Note, format!("has no effect: {NEEDS_VALUE}")),
            "searchSystemEnvironment" => {
                (Severity::Note, "has no effect: the environment is always searched".into())
            }
            _ => (
                Severity::Error,
                "is not supported: remove it, and give values in a file or with --define".into(),
            ),
        };
        property.dismiss_whole(severity, format!("the property {name:?} {verdict}"));
    });
    let_files_yield(bean, files_yield);
}

pub(in crate::config) fn let_files_yield(element: &Element, files_yield: bool) {
    element.reading.placeholders.borrow_mut().files_yield = files_yield;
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
        Some(("classpath" | "classpath*", path)) => Path::new(&conf).join(path.trim_start_matches('/')),
        None => Path::new(&conf).join(location),
        Some(_) => {
            let text = "a property file is never fetched; copy it here and name it with file:";
            return element.say(Severity::Error, text.to_owned());
        }
    };
    let entries = match text::read_bounded(&path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => {
            element.say(Severity::Warning, format!("the property file {path:?} is missing, and passed over"));
            element.reading.placeholders.borrow_mut().missing_file = Some(path);
            return;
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
