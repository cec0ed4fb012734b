use std::time::Duration;

use cairn_broker::Destination;

use super::{assert_refused, broker, read};

#[test]
fn the_scheduler_and_the_redelivery_plugin_are_applied() {
    let plugins = "<plugins><redeliveryPlugin fallbackToDeadLetter='false'>
        <redeliveryPolicyMap><redeliveryPolicyMap>
          <redeliveryPolicyEntries>
            <redeliveryPolicy queue='a.>' maximumRedeliveries='-1' initialRedeliveryDelay='2000'
              redeliveryDelay='3000' useExponentialBackOff='true' backOffMultiplier='1.5'
              maximumRedeliveryDelay='9000' useCollisionAvoidance='true'/>
          </redeliveryPolicyEntries>
          <defaultEntry><redeliveryPolicy maximumRedeliveries='4'/></defaultEntry>
        </redeliveryPolicyMap></redeliveryPolicyMap>
      </redeliveryPlugin></plugins>";
    let (config, notices) =
        read(broker("schedulerSupport='true' maxSchedulerRepeatAllowed='7'", plugins)).unwrap();
    assert_eq!(notices, []);
    let scheduler = config.broker.scheduler;
    assert_eq!((scheduler.enabled, scheduler.max_repeat), (true, 7));
    let plugin = scheduler.redelivery.unwrap();
    assert_eq!((plugin.fallback_to_dead_letter, plugin.dead_letter_when_exhausted), (false, true));
    assert_eq!(plugin.policies[0].0, Destination::queue(">"));
    assert_eq!(plugin.policies[0].1.maximum_redeliveries, Some(4));
    let (queue, policy) = plugin.policies.last().unwrap();
    assert_eq!(*queue, Destination::queue("a.>"));
    assert_eq!((policy.maximum_redeliveries, policy.back_off, policy.spread_percent), (None, Some(1.5), 15));
    let delays = [policy.initial_delay, policy.delay, policy.maximum_delay.unwrap()];
    assert_eq!(delays, [2, 3, 9].map(Duration::from_secs));
}

#[test]
fn the_redelivery_plugin_needs_the_scheduler() {
    assert_refused(broker("", "<plugins><redeliveryPlugin/></plugins>"), "needs schedulerSupport");
}
