import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import java.util.function.IntPredicate;
import javax.jms.Destination;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;

/**
 * Load that carries on through failovers. Producers send to a queue, to a topic with an offline
 * subscriber, and to a queue that a relay moves to another in transactions. No client can know the
 * outcome of a commit that a failover cut off, but either way each message must be found once.
 */
final class FailoverLoad {
    private static final Destination QUEUE = new ActiveMQQueue("kept");
    private static final Destination TOPIC = new ActiveMQTopic("kept");
    private static final Destination RELAY_IN = new ActiveMQQueue("relay.in");
    private static final Destination RELAY_OUT = new ActiveMQQueue("relay.out");
    private static final List<Destination> TARGETS = List.of(QUEUE, TOPIC, RELAY_IN);

    private static final int MAX_EACH = 1_000_000;
    /** Keeps the backlog small enough to read back on the fastest store. */
    private static final long PAUSE_NANOS = TimeUnit.MILLISECONDS.toNanos(2);
    private static final int RELAY_BATCH = 5;
    private static final int QUIET_MILLIS = 500;
    private static final int PATIENCE_MILLIS = 15_000;

    /** One thread of the load. Its sets are read only once it has ended. */
    private static final class Worker {
        private final AtomicInteger successes = new AtomicInteger();
        private final BitSet confirmed = new BitSet();
        private final BitSet found = new BitSet();
        private Thread thread;
    }

    private final Client client;
    private final List<Worker> producers = new ArrayList<>();
    private final List<Worker> workers = new ArrayList<>();
    private final AtomicLong longestSendNanos = new AtomicLong();
    private final AtomicInteger refused = new AtomicInteger();
    private volatile boolean stopping;
    private volatile Exception latestError;
    private int duplicated;
    private int reordered;

    FailoverLoad(Client client) {
        this.client = client;
    }

    Reply start(Request request) throws JMSException {
        new Receiver(client, TOPIC, 0).close();
        for (int number = 0; number < request.number("producers"); number++) {
            Sender sender = new Sender(client, TARGETS.get(number % TARGETS.size()), number, Sender.Mode.SYNC);
            Worker producer = new Worker();
            producers.add(producer);
            spawn(producer, () -> produce(sender, producer));
        }
        Client.Link link = client.consumerLink(1, true);
        Worker relay = new Worker();
        spawn(relay, () -> relay(link, relay));
        return new Reply();
    }

    Reply count() {
        return new Reply().with("confirmed", producers.stream().mapToInt(each -> each.successes.get()).sum());
    }

    /** Waits until every thread has succeeded {@code each} more times. Reports the longest send since the last call. */
    Reply awaitProgress(Request request) throws InterruptedException, TimeoutException {
        long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(request.number("timeout"));
        int[] goals = workers.stream().mapToInt(worker -> worker.successes.get() + request.number("each")).toArray();
        for (int i = 0; i < goals.length; i++) {
            while (workers.get(i).successes.get() < goals[i]) {
                if (System.nanoTime() > deadline) {
                    String who = i < producers.size() ? "producer " + i : "the relay";
                    throw new TimeoutException(who + " is stuck; the latest error of any client: " + latestError);
                }
                Thread.sleep(10);
            }
        }
        return new Reply().with("longest send", longestSendNanos.getAndSet(0) / 1e9);
    }

    /** Ends the load, and compares what the broker holds with what it confirmed. */
    Reply audit(Request request) throws InterruptedException, JMSException, TimeoutException {
        stopping = true;
        for (Worker worker : workers) {
            worker.thread.join(TimeUnit.SECONDS.toMillis(request.number("timeout")));
            if (worker.thread.isAlive()) {
                throw new TimeoutException("a client is stuck in " + List.of(worker.thread.getStackTrace()));
            }
        }
        int relayed = workers.get(producers.size()).successes.get();
        readBack(QUEUE, count -> awaits(QUEUE));
        readBack(TOPIC, count -> awaits(TOPIC));
        readBack(RELAY_OUT, count -> count < relayed);
        readBack(RELAY_IN, count -> awaits(RELAY_IN));
        producers.forEach(producer -> producer.confirmed.andNot(producer.found));
        return count()
                .with("refused", refused.get())
                .with("lost", producers.stream().mapToInt(producer -> producer.confirmed.cardinality()).sum())
                .with("duplicated", duplicated)
                .with("reordered", reordered);
    }

    private void spawn(Worker worker, Workers.Task task) {
        workers.add(worker);
        worker.thread = new Thread(() -> {
            try {
                task.run();
            } catch (JMSException error) {
                latestError = error;
            }
        });
        worker.thread.start();
    }

    private void produce(Sender sender, Worker producer) throws JMSException {
        try (sender) {
            for (int sequence = 0; sequence < MAX_EACH && !stopping; sequence++) {
                long began = System.nanoTime();
                try {
                    sender.send(sequence);
                    producer.confirmed.set(sequence);
                    producer.successes.incrementAndGet();
                } catch (JMSException error) {
                    // Nothing was promised: the message may be found once, or not at all.
                    refused.incrementAndGet();
                    latestError = error;
                }
                longestSendNanos.accumulateAndGet(System.nanoTime() - began, Math::max);
                LockSupport.parkNanos(PAUSE_NANOS);
            }
        }
    }

    private void relay(Client.Link link, Worker relay) throws JMSException {
        try (link) {
            MessageConsumer from = link.consume(RELAY_IN);
            MessageProducer to = link.session().createProducer(RELAY_OUT);
            while (!stopping) {
                try {
                    int moved = 0;
                    for (Message next; moved < RELAY_BATCH && (next = from.receive(QUIET_MILLIS)) != null; moved++) {
                        to.send(Payload.of(next).toMessage(link.session()));
                    }
                    link.session().commit();
                    relay.successes.addAndGet(moved);
                } catch (JMSException error) {
                    latestError = error;
                    link.session().rollback();
                }
            }
        }
    }

    /** A busy machine can be quiet for a while, so it waits longer while more is expected after that many. */
    private void readBack(Destination destination, IntPredicate expectsMore) throws JMSException {
        try (Client.Link link = client.consumerLink(0, false)) {
            MessageConsumer consumer = link.consume(destination);
            for (int count = 0; ; count++) {
                Message next = consumer.receive(expectsMore.test(count) ? PATIENCE_MILLIS : QUIET_MILLIS);
                if (next == null) {
                    return;
                }
                Payload payload = Payload.of(next);
                BitSet found = producers.get(payload.producer()).found;
                if (found.get(payload.sequence())) {
                    duplicated++;
                } else if (found.length() > payload.sequence()) {
                    reordered++;
                }
                found.set(payload.sequence());
            }
        }
    }

    /** Whether the last confirmed message of a producer that sent there has yet to be found. */
    private boolean awaits(Destination destination) {
        for (int number = 0; number < producers.size(); number++) {
            Worker producer = producers.get(number);
            boolean behind = producer.found.length() < producer.confirmed.length();
            if (behind && TARGETS.get(number % TARGETS.size()) == destination) {
                return true;
            }
        }
        return false;
    }
}
