//! `<plugins>`: which file reads each, and the verdict on those that CairnMQ lacks.

use super::cursor::{Element, SPRING};
use super::{access, schedule};
use crate::config::{Config, Severity, value};

const REMOVE: &str = "Remove it only if your applications can do without";

pub(super) fn read(plugins: &mut Element, config: &mut Config) {
    schedule::read_plugin(plugins, config);
    access::read_plugins(plugins, config);
    plugins.no_effect(
        &[
            "connectionDotFilePlugin",
            "destinationDotFilePlugin",
            "loggingBrokerPlugin",
            "multicastTraceBrokerPlugin",
            "udpTraceBrokerPlugin",
        ],
        "it only records what ActiveMQ does. The console and CAIRNMQ_LOG=debug show what CairnMQ does",
    );
    plugins.children("runtimeConfigurationPlugin", |plugin| {
        let text = "<runtimeConfigurationPlugin> has no effect: a change to this file needs a restart";
        plugin.dismiss_whole(Severity::Warning, text.to_owned());
    });
    plugins.unsupported(
        &["discardingDLQBrokerPlugin"],
        "give a <policyEntry> <deadLetterStrategy><discarding/></deadLetterStrategy> instead",
    );
    plugins.unsupported(&["destinationsPlugin"], "list the destinations in <destinations> instead");
    plugins.unsupported(&["statisticsBrokerPlugin"], "remove it, and ask the HTTP API for the figures");
    plugins.unsupported(
        &[
            "destinationPathSeparatorPlugin",
            "forcePersistencyModeBroker",
            "forcePersistencyModeBrokerPlugin",
            "partitionBrokerPlugin",
            "timeStampingBrokerPlugin",
            "traceBrokerPathPlugin",
            "virtualSelectorCacheBrokerPlugin",
        ],
        &format!("CairnMQ has no such plugin. {REMOVE}"),
    );
    plugins.in_namespace(SPRING, |plugins| {
        plugins.unsupported(&["ref"], &format!("CairnMQ loads no Java class. {REMOVE}"));
        plugins.children("bean", |bean| {
            let class = bean.attribute("class", value::word).unwrap_or_default();
            let text =
                format!("the plugin {class:?} is not supported: CairnMQ loads no Java class. {REMOVE}");
            bean.dismiss_whole(Severity::Error, text);
        });
    });
}
