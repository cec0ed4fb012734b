import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.TreeMap;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.zip.CRC32;
import javax.jms.Connection;
import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.Session;
import javax.jms.XAConnection;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.util.ByteSequence;

/**
 * The clients of Before come back and take everything. Argument: URL. It prints a line for each branch in doubt
 * and each message: who got it, from where, and all that it holds.
 */
public final class After {
    private static final long PATIENCE_MILLIS = 30_000;
    private static final long STRAGGLER_MILLIS = 300;
    private static final String END = "end";

    private final String url;
    private final ExecutorService threads = Executors.newCachedThreadPool();

    private After(String url) {
        this.url = url;
    }

    public static void main(String[] arguments) {
        int status = 1;
        try {
            new After(arguments[0]).run();
            status = 0;
        } catch (JMSException | XAException | InterruptedException | ExecutionException failure) {
            failure.printStackTrace();
        } finally {
            System.exit(status);
        }
    }

    private void run() throws JMSException, XAException, InterruptedException, ExecutionException {
        drain("in doubt", List.of());
        decideBranches();
        drain("decided", Scene.SUBSCRIBERS);
    }

    private void decideBranches() throws JMSException, XAException {
        XAConnection connection = Scene.xaFactory(url).createXAConnection();
        XAResource resource = connection.createXASession().getXAResource();
        Xid[] branches = resource.recover(XAResource.TMSTARTRSCAN);
        Arrays.sort(branches, Comparator.comparing(Xid::getGlobalTransactionId, Arrays::compare));
        for (Xid xid : branches) {
            String name = new String(xid.getGlobalTransactionId(), StandardCharsets.UTF_8);
            System.out.println(String.join(
                "\t", "recovery", name, xid.getFormatId() + " " + Arrays.toString(xid.getBranchQualifier())));
            if (name.equals("commit")) {
                resource.commit(xid, false);
            } else {
                resource.rollback(xid);
            }
        }
        connection.close();
    }

    private void drain(String phase, List<Scene.Subscriber> subscribers)
            throws JMSException, InterruptedException, ExecutionException {
        markEnds(Scene.QUEUES);
        if (!subscribers.isEmpty()) {
            markEnds(Scene.TOPICS);
        }
        List<Callable<List<String>>> readers = new ArrayList<>();
        for (String queue : Scene.QUEUES) {
            readers.add(() -> read(phase, null, session -> session.createConsumer(Scene.destination(queue)), 1));
        }
        for (Scene.Subscriber subscriber : subscribers) {
            // It subscribes anew, after the marks.
            int ends = subscriber == Scene.GONE ? 0 : subscriber.topics();
            readers.add(() -> read(subscriber.name(), subscriber.name(), subscriber::open, ends));
        }
        for (Future<List<String>> lines : threads.invokeAll(readers)) {
            lines.get().forEach(System.out::println);
        }
    }

    /** A mark has the lowest priority and passes every selector, so no reader has to guess when it has all. */
    private void markEnds(List<String> names) throws JMSException {
        Connection connection = Scene.factory(url).createConnection();
        Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
        for (String name : names) {
            Message mark = session.createMessage();
            mark.setJMSType(END);
            mark.setIntProperty("n", 0);
            session.createProducer(Scene.destination(name)).send(mark, DeliveryMode.PERSISTENT, 0, 0);
        }
        connection.close();
    }

    private interface Opener {
        MessageConsumer open(Session session) throws JMSException;
    }

    private List<String> read(String who, String clientId, Opener opener, int ends)
            throws JMSException, IOException {
        Connection connection = Scene.factory(url).createConnection();
        if (clientId != null) {
            connection.setClientID(clientId);
        }
        connection.start();
        Session session = connection.createSession(true, Session.SESSION_TRANSACTED);
        MessageConsumer consumer = opener.open(session);
        List<String> lines = new ArrayList<>();
        int left = ends;
        for (Message message; (message = consumer.receive(left > 0 ? PATIENCE_MILLIS : STRAGGLER_MILLIS)) != null;) {
            if (END.equals(message.getJMSType())) {
                left--;
            } else {
                lines.add(who + "\t" + message.getJMSDestination() + "\t" + describe((ActiveMQMessage) message));
            }
        }
        if (left > 0) {
            throw new JMSException("a mark did not reach " + who + " at " + consumer);
        }
        session.commit();
        connection.close();
        return lines;
    }

    private static String describe(ActiveMQMessage message) throws JMSException, IOException {
        CRC32 body = new CRC32();
        ByteSequence content = message.getContent();
        if (content != null) {
            body.update(content.getData(), content.getOffset(), content.getLength());
        }
        return Arrays.asList(
            new TreeMap<>(message.getProperties()), message.getJMSMessageID(), message.getClass().getSimpleName(),
            message.getJMSPriority(), message.getJMSTimestamp(), message.getJMSExpiration(),
            message.getJMSDeliveryMode(), message.getJMSCorrelationID(), message.getJMSReplyTo(),
            message.getJMSType(), body.getValue()).toString();
    }
}
