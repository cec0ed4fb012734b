//! `<broker>`: its own attributes, and which file reads each of its children.

use std::path::PathBuf;

use super::cursor::Element;
use super::{connectors, persistence, policy, usage};
use crate::config::{Config, Severity, value};

pub(in crate::config) fn read(broker: &mut Element, config: &mut Config) {
    if let Some(name) = broker.attribute("brokerName", value::word) {
        config.broker.name = name;
    }
    super::advisory::read_broker(broker, &mut config.broker.advisories);
    let own_folder = persistence::read(broker, config);
    let send_fail = broker.child("systemUsage", |wrapper| usage::read(wrapper, config)).unwrap_or_default();
    broker.child("destinationPolicy", |wrapper| policy::read(wrapper, send_fail, config));
    super::destinations::read(broker, &mut config.broker);
    config.tmp_data_directory = broker.attribute("tmpDataDirectory", value::word).map(PathBuf::from);
    read_subscriber_timeout(broker, config);
    super::schedule::read(broker, &own_folder, config);
    super::access::read_broker(broker, config);
    broker.child("plugins", |plugins| super::plugins::read(plugins, config));
    broker.child("transportConnectors", |list| connectors::read(list, config));
    broker.child("sslContext", |wrapper| super::ssl_context::read(wrapper, &mut config.tls));
    note_the_meaningless(broker);
    refuse_the_absent(broker);
}

fn read_subscriber_timeout(broker: &mut Element, config: &mut Config) {
    let timeout = broker.attribute("offlineDurableSubscriberTimeout", |text| match text.trim() {
        "-1" => Ok(None),
        _ => value::parse_duration(text).map(Some),
    });
    config.broker.offline_subscriber_timeout = timeout.flatten();
    if let Some(schedule) = broker.attribute("offlineDurableSubscriberTaskSchedule", value::interval) {
        config.broker.offline_subscriber_schedule = schedule;
        if config.broker.offline_subscriber_timeout.is_none() {
            let text =
                "offlineDurableSubscriberTaskSchedule has no effect without offlineDurableSubscriberTimeout";
            broker.say(Severity::Note, text.to_owned());
        }
    }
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
            "virtualThreadTaskRunner",
            "vmConnectorURI",
        ],
        "it concerns the JVM",
    );
    broker.no_effect(&["maxPurgedDestinationsPerSweep"], "a sweep removes every inactive destination");
    broker.no_effect(&["storeOpenWireVersion"], "the store has a format of its own");
    broker.no_effect(&["ioExceptionHandler"], "the broker always exits when its store fails");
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
    broker.no_effect(
        &["adjustUsageLimits", "diskUsageCheckRegrowThreshold", "schedulePeriodForDiskUsageCheck"],
        "a limit stays as it is given, and the disk's free space is watched besides",
    );
}

fn refuse_the_absent(broker: &mut Element) {
    const REMOVE: &str = "remove it if your applications can do without";
    broker.only("deleteAllMessagesOnStartup", false, "CairnMQ never empties a store as it starts. Remove it, and for an empty start use persistent=\"false\" or a new directory");
    super::wiring::refuse(broker, &["startException"]);
    broker.only("keepDurableSubsActive", true, REMOVE);
    for name in
        ["rejectDurableConsumers", "useLocalHostBrokerName", "useMirroredQueues", "useTempMirroredQueues"]
    {
        broker.only(name, false, REMOVE);
    }
    broker.unsupported(
        &["messageAuthorizationPolicy"],
        "CairnMQ loads no class. Give rights by destination with <authorizationPlugin>",
    );
    broker.unsupported(
        &["networkConnectors", "networkConnectorURIs", "proxyConnectors", "jmsBridgeConnectors"],
        "CairnMQ exchanges no messages with other brokers. Remove it, and connect all clients to this one",
    );
    broker.unsupported(&["transportConnectorURIs"], "replace it with <transportConnectors>");
    broker.unsupported(&["dataDirectoryFile"], "replace it with dataDirectory");
    broker.unsupported(
        &[
            "brokerContext",
            "brokerId",
            "cacheTempDestinations",
            "consumerSystemUsage",
            "consumerSystemUsagePortion",
            "destinationFactory",
            "enableMessageExpirationOnActiveDurableSubs",
            "jobSchedulerStore",
            "maxInflatedDataSize",
            "maxUncommittedCount",
            "producerSystemUsage",
            "producerSystemUsagePortion",
            "regionBroker",
            "rollbackOnlyOnAsyncException",
            "services",
            "splitSystemUsageForProducersConsumers",
            "tempDataStore",
            "timeBeforePurgeTempDestinations",
        ],
        REMOVE,
    );
}
