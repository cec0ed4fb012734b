//! `<persistenceAdapter>`: which store to use. `<kahaDB>` configures the journal store.

use super::cursor::Element;
use crate::config::{Config, Severity, StoreSetting, value};

pub(super) fn read(adapter: &mut Element, config: &mut Config) {
    adapter.child("kahaDB", |kahadb| read_kahadb(kahadb, config));
    adapter.unsupported(
        &[
            "amqPersistenceAdapter",
            "jdbcPersistenceAdapter",
            "journalPersistenceAdapter",
            "journaledJDBC",
            "levelDB",
            "mKahaDB",
            "memoryPersistenceAdapter",
            "replicatedLevelDB",
        ],
        "let ActiveMQ deliver what that store holds, then replace it with <kahaDB directory=\"...\"/>",
    );
}

fn read_kahadb(kahadb: &mut Element, config: &mut Config) {
    // ActiveMQ's default here ignores dataDirectory. Any other would overlook a store that it left behind.
    config.store.directory = kahadb.attribute("directory", value::word).as_deref().unwrap_or("KahaDB").into();
    for setting in StoreSetting::ALL {
        kahadb.attribute(setting.name, |text| setting.set(config, text));
    }
    if kahadb.has("journalDiskSyncStrategy") && kahadb.has("enableJournalDiskSyncs") {
        let text = "enableJournalDiskSyncs has no effect: journalDiskSyncStrategy replaces it";
        kahadb.say(Severity::Note, text.to_owned());
    }
    let given = StoreSetting::ALL.iter().filter(|setting| kahadb.has(setting.name));
    for remark in given.filter_map(|setting| setting.lack_of_effect(config)) {
        kahadb.say(Severity::Note, remark.to_owned());
    }
    note_the_meaningless(kahadb);
    refuse_the_absent(kahadb);
}

fn note_the_meaningless(kahadb: &mut Element) {
    kahadb.no_effect(&["checksumJournalFiles"], "every record has a checksum");
    kahadb.no_effect(&["journalMaxWriteBatchSize"], "all that waits for a sync is written together");
    kahadb.no_effect(
        &["preallocationScope", "preallocationStrategy"],
        "journal files are always prepared ahead",
    );
    kahadb.no_effect(
        &["concurrentStoreAndDispatchQueues", "concurrentStoreAndDispatchTopics", "maxAsyncJobs"],
        "a persistent message is always stored before it is delivered",
    );
    kahadb.no_effect(
        &["compactAcksAfterNoGC", "compactAcksIgnoresStoreGrowth", "enableAckCompaction"],
        "acknowledgements never keep a journal file",
    );
    kahadb
        .no_effect(&["cleanupOnStop"], "cleanup runs each cleanupInterval, and a stop does not wait for it");
    kahadb.no_effect(
        &[
            "archiveCorruptedIndex",
            "enableIndexDiskSyncs",
            "enableIndexPageCaching",
            "enableIndexRecoveryFile",
            "enableIndexWriteAsync",
            "forceRecoverIndex",
            "indexLFUEvictionFactor",
            "useIndexLFRUEviction",
        ],
        "the index is a cache, which is checkpointed beside traffic and rebuilt when it is damaged or missing",
    );
    kahadb.no_effect(&["indexDirectory"], "the index lies in the store's directory");
    kahadb.no_effect(&["enableSubscriptionStatistics"], "CairnMQ has no JMX");
    kahadb.no_effect(&["scheduledThreadPoolExecutor"], "it concerns the JVM");
    kahadb.no_effect(&["stopOnError"], "the broker always exits when its store fails");
    kahadb.no_effect(
        &["databaseLockedWaitDelay", "lockKeepAlivePeriod", "useLock"],
        "the store is always locked, and a second broker exits at once",
    );
}

fn refuse_the_absent(kahadb: &mut Element) {
    kahadb
        .unsupported(&["locker"], "remove it; the store has a file lock, and a second broker exits at once");
    kahadb.unsupported(
        &[
            "brokerName",
            "brokerService",
            "purgeRecoveredXATransactionStrategy",
            "transactionIdTransformer",
            "usageManager",
        ],
        "remove it",
    );
}
