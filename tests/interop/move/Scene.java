import java.nio.charset.StandardCharsets;
import java.util.List;
import javax.jms.Destination;
import javax.jms.JMSException;
import javax.jms.MessageConsumer;
import javax.jms.Session;
import javax.transaction.xa.Xid;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.ActiveMQXAConnectionFactory;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQTopic;
import org.apache.activemq.command.XATransactionId;

/** The destinations and clients of a move. Destinations under "ranked." deliver by priority. */
final class Scene {
    static final List<String> QUEUES = List.of("orders", "ranked.jobs", "Zürich.büro", "payments", "busy");
    static final List<String> TOPICS = List.of("news.eu", "news.us", "ranked.prices");

    static final Subscriber ALL = new Subscriber("all", "news.eu", null, 1);
    static final Subscriber PICKY = new Subscriber("picky", "news.eu", "n % 3 = 0 OR region = 'süd'", 1);
    static final Subscriber WILD = new Subscriber("wild", "news.>", null, 2);
    static final Subscriber RANKED = new Subscriber("ranked", "ranked.prices", null, 1);
    static final Subscriber URGENT = new Subscriber("urgent", "ranked.prices", "JMSPriority > 5 OR n = 0", 1);
    static final Subscriber COMMITTER = new Subscriber("committer", "news.us", null, 1);
    static final Subscriber QUITTER = new Subscriber("quitter", "news.us", null, 1);
    static final Subscriber LATE = new Subscriber("late", "news.us", null, 1);
    static final Subscriber GONE = new Subscriber("gone", "news.eu", null, 1);
    static final List<Subscriber> SUBSCRIBERS =
        List.of(ALL, PICKY, WILD, RANKED, URGENT, COMMITTER, QUITTER, LATE, GONE);

    private Scene() { }

    /** A durable subscription, whose name is also that of its client. */
    record Subscriber(String name, String topic, String selector, int topics) {
        MessageConsumer open(Session session) throws JMSException {
            return session.createDurableSubscriber(new ActiveMQTopic(topic), name, selector, false);
        }
    }

    static Destination destination(String name) {
        byte type = TOPICS.contains(name) ? ActiveMQDestination.TOPIC_TYPE : ActiveMQDestination.QUEUE_TYPE;
        return ActiveMQDestination.createDestination(name, type);
    }

    static ActiveMQXAConnectionFactory xaFactory(String url) {
        return tuned(new ActiveMQXAConnectionFactory(url));
    }

    static ActiveMQConnectionFactory factory(String url) {
        return tuned(new ActiveMQConnectionFactory(url));
    }

    private static <F extends ActiveMQConnectionFactory> F tuned(F factory) {
        factory.setWatchTopicAdvisories(false);
        factory.setSendAcksAsync(false);
        factory.setCheckForDuplicates(false); // a duplicate must show
        return factory;
    }

    static Xid xid(String name) {
        XATransactionId xid = new XATransactionId();
        xid.setFormatId(4711);
        xid.setGlobalTransactionId(name.getBytes(StandardCharsets.UTF_8));
        xid.setBranchQualifier(new byte[] {0, -1, 7});
        return xid;
    }
}
