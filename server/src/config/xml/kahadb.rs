//! `<kahaDB>` and `<mKahaDB>`, which configure the journal store.

use std::path::PathBuf;

use super::cursor::Element;
use super::locker;
use crate::config::{Config, Severity, StoreSetting, value};

pub(super) fn read(kahadb: &mut Element, config: &mut Config) {
    // ActiveMQ's default here ignores dataDirectory. Any other would overlook a store that it left behind.
    config.store.directory = kahadb.attribute("directory", value::word).as_deref().unwrap_or("KahaDB").into();
    read_settings(kahadb, config);
}

pub(super) fn read_multiple(store: &mut Element, config: &mut Config) {
    let text = "<mKahaDB> runs on one journal: compaction keeps a slow destination from holding on to the \
                others' files";
    store.say(Severity::Note, text.to_owned());
    let directory = store.attribute("directory", value::word);
    config.store.directory = directory.as_deref().unwrap_or("activemq-data/mKahaDB").into();
    config.activemq_stores.push(config.store.directory.clone());
    locker::read_for_directory(store, config);
    store.no_effect(
        &["checkForCorruption", "journalCleanupInterval", "journalMaxFileLength", "journalWriteBatchSize"],
        "it concerns the log of transactions across journals, which one journal does not need",
    );
    super::wiring::refuse(store, &["brokerName", "brokerService", "transactionStore", "usageManager"]);
    store.no_effect(&["scheduledThreadPoolExecutor"], "it concerns the JVM");
    store.no_effect(&["stopOnError"], "the broker always exits when its store fails");
    store.child("filteredPersistenceAdapters", |list| {
        let is_alone = list.count("filteredKahaDB") == 1;
        list.children("filteredKahaDB", |filtered| {
            filtered.no_effect(
                &["destination", "perDestination", "queue", "tempQueue", "tempTopic", "topic"],
                "all share one journal",
            );
            super::wiring::refuse(filtered, &["adapter", "template"]);
            filtered.unsupported(&["usage"], "limit the one journal with <storeUsage> in <systemUsage>");
            filtered.child("persistenceAdapter", |adapter| {
                adapter.child("kahaDB", |kahadb| read_filtered(kahadb, is_alone, config))
            });
        });
    });
}

fn read_filtered(kahadb: &mut Element, is_alone: bool, config: &mut Config) {
    if let Some(directory) = kahadb.attribute("directory", value::word) {
        config.activemq_stores.push(PathBuf::from(directory));
        kahadb.say(
            Severity::Warning,
            "directory has no effect: the journal lies in that of <mKahaDB>".to_owned(),
        );
    }
    if is_alone {
        return read_settings(kahadb, config);
    }
    // What suits one destination, such as never syncing, must not reach the others.
    let text = "the settings of this <kahaDB> have no effect, since it is one of several: the journal has the \
                defaults. To change them, replace <mKahaDB> with one <kahaDB>";
    kahadb.dismiss_whole(Severity::Warning, text.to_owned());
}

fn read_settings(kahadb: &mut Element, config: &mut Config) {
    for setting in StoreSetting::ALL {
        kahadb.attribute(setting.name, |text| setting.set(config, text));
    }
    if kahadb.has("journalDiskSyncStrategy") && kahadb.has("enableJournalDiskSyncs") {
        let text = "enableJournalDiskSyncs has no effect: journalDiskSyncStrategy replaces it";
        kahadb.say(Severity::Note, text.to_owned());
    }
    note_lack_of_effect(kahadb, config);
    locker::read_for_directory(kahadb, config);
    note_the_meaningless(kahadb);
    refuse_the_absent(kahadb);
}

pub(super) fn note_lack_of_effect(store: &Element, config: &Config) {
    let given = StoreSetting::ALL.iter().filter(|setting| store.has(setting.name));
    for remark in given.filter_map(|setting| setting.lack_of_effect(config)) {
        store.say(Severity::Note, remark.to_owned());
    }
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
}

fn refuse_the_absent(kahadb: &mut Element) {
    kahadb.unsupported(
        &[
            "brokerName",
            "brokerService",
            "dataFileFactory",
            "purgeRecoveredXATransactionStrategy",
            "transactionIdTransformer",
            "usageManager",
        ],
        "remove it",
    );
}
