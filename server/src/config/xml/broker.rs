//! `<broker>`: its own attributes, and which file reads each of its children.

use std::path::PathBuf;

use super::cursor::Element;
use super::{connectors, persistence, usage};
use crate::config::{Config, ValueError, value};

pub(super) fn read(broker: &mut Element, config: &mut Config) {
    if let Some(name) = broker.attribute("brokerName", value::word) {
        config.broker.name = name;
    }
    let data =
        PathBuf::from(broker.attribute("dataDirectory", value::word).as_deref().unwrap_or("activemq-data"));
    config.store.directory = data.join(folder_name(&config.broker.name)).join("KahaDB");

    broker.child("persistenceAdapter", |adapter| persistence::read(adapter, config));
    broker.child("systemUsage", |wrapper| usage::read(wrapper, config));
    broker.child("transportConnectors", |list| connectors::read(list, config));
    note_the_meaningless(broker);
    refuse_the_absent(broker);
}

/// ActiveMQ's own spelling, so that a store which it left there is noticed.
fn folder_name(broker_name: &str) -> String {
    broker_name.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-:".contains(c), "_")
}

fn note_the_meaningless(broker: &mut Element) {
    broker.no_effect(
        &[
            "adminView",
            "brokerObjectName",
            "enableStatistics",
            "managementContext",
            "mbeanInvocationTimeout",
            "populateUserNameInMBeans",
            "useJmx",
        ],
        "CairnMQ has no JMX",
    );
    broker.no_effect(
        &[
            "dedicatedTaskRunner",
            "persistenceTaskRunnerFactory",
            "persistenceThreadPriority",
            "restartAllowed",
            "shutdownHooks",
            "start",
            "startAsync",
            "systemExitOnShutdown",
            "systemExitOnShutdownExitCode",
            "taskRunnerFactory",
            "taskRunnerPriority",
            "useLoggingForShutdownErrors",
            "useShutdownHook",
            "vmConnectorURI",
        ],
        "it concerns the JVM",
    );
    broker.no_effect(&["storeOpenWireVersion"], "the store has a format of its own");
    broker.no_effect(&["ioExceptionHandler"], "the broker always exits when its store fails");
    broker.no_effect(&["sslContext"], "CairnMQ has no TLS, and skips the connectors that need it");
    broker.no_effect(
        &[
            "monitorConnectionSplits",
            "networkConnectorStartAsync",
            "useVirtualDestSubs",
            "useVirtualDestSubsOnCreation",
        ],
        "it concerns networks of brokers",
    );
    broker.no_effect(
        &[
            "passiveSlave",
            "shutdownOnMasterFailure",
            "shutdownOnSlaveFailure",
            "waitForSlave",
            "waitForSlaveTimeout",
        ],
        "it concerns a replication that ActiveMQ has dropped too",
    );
    broker.no_effect(&["advisorySupport"], "only temporary destinations are announced, and always");
    broker.no_effect(&["offlineDurableSubscriberTaskSchedule"], "subscriptions never time out");
    broker.no_effect(&["maxSchedulerRepeatAllowed", "schedulerDirectory"], "CairnMQ has no scheduler");
}

fn refuse_the_absent(broker: &mut Element) {
    const REMOVE: &str = "remove it if your applications can do without";
    broker.only("persistent", true, "the broker always has a store; send non-persistent messages instead");
    broker.only("deleteAllMessagesOnStartup", false, "remove the store's directory yourself");
    broker.only("keepDurableSubsActive", true, REMOVE);
    for name in [
        "populateJMSXUserID",
        "rejectDurableConsumers",
        "schedulerSupport",
        "useAuthenticatedPrincipalForJMSXUserID",
        "useLocalHostBrokerName",
        "useMirroredQueues",
        "useTempMirroredQueues",
        "useVirtualTopics",
    ] {
        broker.only(name, false, REMOVE);
    }
    for name in ["offlineDurableSubscriberTimeout", "schedulePeriodForDestinationPurge"] {
        broker.attribute(name, |text| match text.trim() {
            "-1" => Ok(()),
            "0" if name == "schedulePeriodForDestinationPurge" => Ok(()),
            _ => Err(ValueError::new(format!("this is not supported: {REMOVE}"))),
        });
    }
    broker.unsupported(
        &["plugins", "messageAuthorizationPolicy"],
        "CairnMQ runs no plugin and checks no login. Remove it only if every client may do everything",
    );
    broker.unsupported(
        &["networkConnectors", "networkConnectorURIs", "proxyConnectors", "jmsBridgeConnectors"],
        "CairnMQ exchanges no messages with other brokers. Remove it, and connect all clients to this one",
    );
    broker.unsupported(
        &["persistenceFactory"],
        "let ActiveMQ deliver what that store holds, then replace it with <persistenceAdapter> and <kahaDB>",
    );
    broker.unsupported(&["transportConnectorURIs"], "replace it with <transportConnectors>");
    broker.unsupported(&["dataDirectoryFile"], "replace it with dataDirectory");
    broker.unsupported(
        &[
            "adjustUsageLimits",
            "allowTempAutoCreationOnSend",
            "anonymousProducerAdvisorySupport",
            "brokerContext",
            "brokerId",
            "cacheTempDestinations",
            "consumerSystemUsage",
            "consumerSystemUsagePortion",
            "destinationFactory",
            "destinationInterceptors",
            "destinationPolicy",
            "destinations",
            "diskUsageCheckRegrowThreshold",
            "enableMessageExpirationOnActiveDurableSubs",
            "jobSchedulerStore",
            "maxPurgedDestinationsPerSweep",
            "producerSystemUsage",
            "producerSystemUsagePortion",
            "regionBroker",
            "rollbackOnlyOnAsyncException",
            "schedulePeriodForDiskUsageCheck",
            "schedulerDirectoryFile",
            "services",
            "splitSystemUsageForProducersConsumers",
            "tempDataStore",
            "timeBeforePurgeTempDestinations",
            "tmpDataDirectory",
        ],
        REMOVE,
    );
}
