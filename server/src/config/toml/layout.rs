//! Which of XML's wrappers TOML leaves out. Reading puts them back by this table, and writing removes them by it.
//!
//! A table that is not listed is the element of its name, so whatever the readers learn can be said at once.

/// The key of the file's outermost table.
pub(super) const TOP: &str = "";
pub(super) const PROPERTY_FILES: &str = "propertyFiles";
pub(super) const ENVIRONMENT_FIRST: &str = "environmentFirst";
pub(super) const DATA_SOURCE: &str = "dataSource";
pub(super) const PHYSICAL_NAME: &str = "physicalName";

const POLICY: &str = "policyEntry defaultEntry";
const DATABASE: &str = "jdbcPersistenceAdapter journaledJDBC journalPersistenceAdapterFactory";

/// Within these tables, this path of elements is written as one of these keys, which stands for `*`.
const SHORTCUTS: &[(&str, &str, &str)] = &[
    (
        TOP,
        "persistenceAdapter/*",
        "kahaDB mKahaDB jdbcPersistenceAdapter journaledJDBC levelDB amqPersistenceAdapter \
         memoryPersistenceAdapter replicatedLevelDB",
    ),
    (TOP, "persistenceFactory/*", "journalPersistenceAdapterFactory"),
    (TOP, "*/*", "systemUsage sslContext"),
    (TOP, "destinationPolicy/policyMap/policyEntries/*", "policyEntry"),
    (TOP, "destinationPolicy/policyMap/*/policyEntry", "defaultEntry"),
    (
        TOP,
        "destinationInterceptors/virtualDestinationInterceptor/virtualDestinations/*",
        "virtualTopic compositeQueue compositeTopic",
    ),
    (TOP, "transportConnectors/*", "transportConnector"),
    (
        TOP,
        "plugins/*",
        "simpleAuthenticationPlugin jaasAuthenticationPlugin jaasCertificateAuthenticationPlugin \
         jaasDualAuthenticationPlugin redeliveryPlugin",
    ),
    (TOP, "plugins/*/map/authorizationMap", "authorizationPlugin"),
    ("systemUsage", "*/*", "memoryUsage storeUsage tempUsage"),
    ("mKahaDB", "filteredPersistenceAdapters/*", "filteredKahaDB"),
    ("filteredKahaDB", "persistenceAdapter/*", "kahaDB"),
    ("kahaDB mKahaDB levelDB amqPersistenceAdapter", "locker/*", "shared-file-locker"),
    (DATABASE, "locker/*", "lease-database-locker database-locker"),
    (DATABASE, "*/*", "statements"),
    (DATABASE, "*/bean", DATA_SOURCE),
    ("simpleAuthenticationPlugin", "users/*", "authenticationUser"),
    ("authorizationPlugin", "authorizationEntries/*", "authorizationEntry"),
    ("authorizationPlugin", "*/*", "tempDestinationAuthorizationEntry"),
    (
        "redeliveryPlugin",
        "redeliveryPolicyMap/redeliveryPolicyMap/redeliveryPolicyEntries/*",
        "redeliveryPolicy",
    ),
    ("redeliveryPlugin", "redeliveryPolicyMap/redeliveryPolicyMap/*/redeliveryPolicy", "defaultEntry"),
    (POLICY, "deadLetterStrategy/*", "sharedDeadLetterStrategy individualDeadLetterStrategy discarding"),
    (POLICY, "pendingQueuePolicy/*", "vmQueueCursor fileQueueCursor storeCursor"),
    (POLICY, "dispatchPolicy/*", "roundRobinDispatchPolicy simpleDispatchPolicy strictOrderDispatchPolicy"),
    (POLICY, "slowConsumerStrategy/*", "abortSlowConsumerStrategy abortSlowAckConsumerStrategy"),
    (
        POLICY,
        "pendingMessageLimitStrategy/*",
        "constantPendingMessageLimitStrategy prefetchRatePendingMessageLimitStrategy",
    ),
    (
        POLICY,
        "messageEvictionStrategy/*",
        "oldestMessageEvictionStrategy oldestMessageWithLowestPriorityEvictionStrategy \
         uniquePropertyMessageEvictionStrategy",
    ),
    (
        POLICY,
        "subscriptionRecoveryPolicy/*",
        "fixedSizedSubscriptionRecoveryPolicy fixedCountSubscriptionRecoveryPolicy \
         lastImageSubscriptionRecoveryPolicy timedSubscriptionRecoveryPolicy \
         queryBasedSubscriptionRecoveryPolicy noSubscriptionRecoveryPolicy \
         retainedMessageSubscriptionRecoveryPolicy",
    ),
];

pub(super) struct Shortcut {
    pub(super) key: &'static str,
    /// The elements that the key stands for, from the outermost.
    pub(super) path: Vec<&'static str>,
    /// How many of them it shares with its neighbours.
    pub(super) shared: usize,
}

/// The shortcuts within the table that has this key.
pub(super) fn shortcuts(table: &str) -> Vec<Shortcut> {
    let rows = SHORTCUTS.iter().filter(|(tables, ..)| tables.split(' ').any(|it| it == table));
    rows.flat_map(|&(_, path, keys)| {
        keys.split(' ').map(move |key| Shortcut {
            key,
            path: path.split('/').map(|name| if name == "*" { key } else { name }).collect(),
            shared: path.split('/').take_while(|name| *name != "*").count(),
        })
    })
    .collect()
}

/// Whether a string under this key stands for a destination with that `physicalName`.
pub(super) fn names_destinations(table: &str, key: &str) -> bool {
    matches!(table, "destinations" | "forwardTo" | "deadLetterQueue") && matches!(key, "queue" | "topic")
}
