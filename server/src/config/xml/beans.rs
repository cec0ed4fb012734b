//! Spring's `<beans>`, which surrounds the broker: property files, other beans and imports.

use super::cursor::{ACTIVEMQ, Element};
use super::{broker, configurer};
use crate::config::{Config, HttpConfig, Severity, value};

pub(super) fn read(beans: &mut Element, config: &mut Config) {
    // First, wherever they stand: the rest may use their placeholders.
    configurer::read(beans);
    beans.no_effect(
        &["default-autowire", "default-destroy-method", "default-init-method", "default-lazy-init"],
        "it concerns Spring",
    );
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
