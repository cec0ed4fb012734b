import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import javax.jms.BytesMessage;
import javax.jms.Connection;
import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.MapMessage;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Session;
import javax.jms.XAConnection;
import javax.jms.XASession;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;
import org.apache.activemq.ActiveMQSession;

/**
 * The load before a move. Arguments: URL SEED. It prints "loaded", and then sends until the broker is killed.
 */
public final class Before {
    private static final int TRANSACTIONS_PER_ROUND = 30;
    private static final int MAX_LAST_SENDS = 2000;
    private static final long PATIENCE_MILLIS = 30_000;
    private static final long DAY_MILLIS = 86_400_000;

    private final String url;
    private final Random random;
    private final List<String> names = new ArrayList<>(Scene.TOPICS);
    private int sent;

    private Before(String url, long seed) {
        this.url = url;
        this.random = new Random(seed);
        names.addAll(Scene.QUEUES);
    }

    public static void main(String[] arguments) {
        int status = 1;
        try {
            new Before(arguments[0], Long.parseLong(arguments[1])).run();
            status = 0;
        } catch (JMSException | XAException failure) {
            failure.printStackTrace();
        } finally {
            System.exit(status); // connections are left open on purpose
        }
    }

    private void run() throws JMSException, XAException {
        for (Scene.Subscriber subscriber : Scene.SUBSCRIBERS) {
            if (subscriber != Scene.LATE) {
                consume(subscriber, 0);
            }
        }
        Connection connection = connect(null);
        Session transacted = connection.createSession(true, Session.SESSION_TRANSACTED);
        Session plain = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
        for (int round = 0; round < 2; round++) {
            sendRound(transacted, plain);
            for (String queue : List.of("orders", "ranked.jobs", "Zürich.büro")) {
                consume(connection, queue);
            }
            for (Scene.Subscriber subscriber : List.of(Scene.ALL, Scene.PICKY, Scene.WILD, Scene.RANKED)) {
                consume(subscriber, 1 + random.nextInt(6));
            }
            consume(Scene.LATE, 0);
        }
        Connection gone = connect(Scene.GONE.name());
        gone.createSession(false, Session.AUTO_ACKNOWLEDGE).unsubscribe(Scene.GONE.name());
        gone.close();
        prepare("commit", Scene.COMMITTER);
        prepare("roll back", Scene.QUITTER);

        // Neither of these is ever committed.
        send(transacted, "orders");
        take(transacted.createConsumer(Scene.destination("Zürich.büro")));
        try {
            for (int i = 0; i < MAX_LAST_SENDS; i++) {
                send(plain, "busy");
                if (i == 20) {
                    System.out.println("loaded");
                }
            }
        } catch (JMSException killed) {
            System.out.println("the broker has gone: " + killed);
        }
    }

    private void sendRound(Session transacted, Session plain) throws JMSException {
        // Whatever the seed, every consumer finds enough.
        for (int i = 0; i < 20; i++) {
            for (String name : Scene.TOPICS) {
                send(transacted, name);
            }
            send(transacted, Scene.QUEUES.get(i % 2));
            send(transacted, Scene.QUEUES.get(2 + i % 2));
        }
        transacted.commit();
        for (int i = 0; i < TRANSACTIONS_PER_ROUND; i++) {
            for (int left = 1 + random.nextInt(8); left > 0; left--) {
                send(transacted, anyName());
            }
            if (random.nextInt(5) == 0) {
                transacted.rollback();
            } else {
                transacted.commit();
            }
            send(plain, anyName());
        }
    }

    private String anyName() {
        return names.get(random.nextInt(names.size()));
    }

    private void send(Session session, String name) throws JMSException {
        Message message = body(session);
        message.setIntProperty("n", ++sent);
        message.setStringProperty("region", random.nextInt(4) == 0 ? "süd" : "north");
        if (random.nextInt(4) == 0) {
            message.setJMSCorrelationID("request-" + random.nextInt(1000));
            message.setJMSReplyTo(Scene.destination("replies"));
            message.setJMSType("kind-" + random.nextInt(3));
            message.setDoubleProperty("amount", random.nextDouble());
        }
        MessageProducer producer = session.createProducer(Scene.destination(name));
        producer.send(message, DeliveryMode.PERSISTENT, random.nextInt(10), random.nextInt(6) == 0 ? DAY_MILLIS : 0);
        producer.close();
    }

    private Message body(Session session) throws JMSException {
        switch (random.nextInt(4)) {
            case 0:
                byte[] bytes = new byte[random.nextInt(random.nextInt(20) == 0 ? 300_000 : 2000)];
                random.nextBytes(bytes);
                BytesMessage binary = session.createBytesMessage();
                binary.writeBytes(bytes);
                return binary;
            case 1:
                MapMessage map = session.createMapMessage();
                map.setLong("id", random.nextLong());
                map.setString("名前", "value " + random.nextInt());
                return map;
            case 2:
                return session.createMessage();
            default:
                return session.createTextMessage("grüße \uD83D\uDE00 ".repeat(random.nextInt(40)));
        }
    }

    /** Acknowledges some of a queue's first messages, which leaves gaps. */
    private void consume(Connection connection, String queue) throws JMSException {
        Session session = connection.createSession(false, ActiveMQSession.INDIVIDUAL_ACKNOWLEDGE);
        MessageConsumer consumer = session.createConsumer(Scene.destination(queue));
        for (int left = 4 + random.nextInt(6); left > 0; left--) {
            Message message = take(consumer);
            if (random.nextInt(4) > 0) {
                message.acknowledge();
            }
        }
        session.close();
    }

    private void consume(Scene.Subscriber subscriber, int count) throws JMSException {
        Connection connection = connect(subscriber.name());
        MessageConsumer consumer = subscriber.open(connection.createSession(false, Session.CLIENT_ACKNOWLEDGE));
        for (int i = 0; i < count; i++) {
            take(consumer).acknowledge();
        }
        connection.close();
    }

    /** Leaves a branch that has sent to, and taken from, a queue and a topic. */
    private void prepare(String name, Scene.Subscriber subscriber) throws JMSException, XAException {
        XAConnection connection = Scene.xaFactory(url).createXAConnection();
        connection.setClientID(subscriber.name());
        connection.start();
        XASession session = connection.createXASession();
        XAResource resource = session.getXAResource();
        Xid xid = Scene.xid(name);
        resource.start(xid, XAResource.TMNOFLAGS);
        MessageConsumer fromQueue = session.createConsumer(Scene.destination("payments"));
        MessageConsumer fromTopic = subscriber.open(session);
        for (int left = 2 + random.nextInt(3); left > 0; left--) {
            take(fromQueue);
            take(fromTopic);
            send(session, "orders");
            send(session, "news.eu");
        }
        resource.end(xid, XAResource.TMSUCCESS);
        resource.prepare(xid);
        connection.close();
    }

    private Connection connect(String clientId) throws JMSException {
        Connection connection = Scene.factory(url).createConnection();
        if (clientId != null) {
            connection.setClientID(clientId);
        }
        connection.start();
        return connection;
    }

    private static Message take(MessageConsumer consumer) throws JMSException {
        Message message = consumer.receive(PATIENCE_MILLIS);
        if (message == null) {
            throw new JMSException("nothing came for " + consumer);
        }
        return message;
    }
}
