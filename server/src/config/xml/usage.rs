//! `<systemUsage>`: the limits on memory and disk.

use super::cursor::Element;
use crate::config::{Config, value};

const MIN_MEMORY_BYTES: u64 = 1 << 20;

pub(super) fn read(wrapper: &mut Element, config: &mut Config) {
    wrapper.child("systemUsage", |usage| {
        usage.child("memoryUsage", |wrapper| {
            wrapper.child("memoryUsage", |memory| read_memory(memory, config))
        });
        usage.only("sendFailIfNoSpace", false, "remove it, and producers wait for space");
        usage.unsupported(&["sendFailIfNoSpaceAfterTimeout"], "remove it, and producers wait for space");
        usage.unsupported(
            &["storeUsage", "tempUsage", "jobSchedulerUsage"],
            "remove it, and the store may use its whole disk",
        );
    });
}

fn read_memory(memory: &mut Element, config: &mut Config) {
    if let Some(limit) =
        memory.attribute("limit", |text| value::size(text, MIN_MEMORY_BYTES..=i64::MAX as u64))
    {
        config.broker.memory_limit = limit;
    }
    memory.no_effect(&["percentOfJvmHeap"], "there is no JVM; set `limit` instead");
}
