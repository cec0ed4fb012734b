import javax.jms.BytesMessage;
import javax.jms.Connection;
import javax.jms.JMSException;
import javax.jms.MessageProducer;
import javax.jms.Session;
import org.apache.activemq.ActiveMQConnectionFactory;

/** Leaves small messages in one queue, as fast as the broker takes them. Arguments: URL QUEUE COUNT. */
public final class Backlog {
    private static final int PER_TRANSACTION = 2000;
    private static final int BODY_BYTES = 100;

    private Backlog() { }

    public static void main(String[] arguments) throws JMSException {
        ActiveMQConnectionFactory factory = new ActiveMQConnectionFactory(arguments[0]);
        factory.setWatchTopicAdvisories(false);
        factory.setCopyMessageOnSend(false);
        Connection connection = factory.createConnection();
        try {
            Session session = connection.createSession(true, Session.SESSION_TRANSACTED);
            MessageProducer producer = session.createProducer(session.createQueue(arguments[1]));
            int count = Integer.parseInt(arguments[2]);
            for (int sent = 1; sent <= count; sent++) {
                BytesMessage message = session.createBytesMessage();
                message.writeInt(sent);
                message.writeBytes(new byte[BODY_BYTES - Integer.BYTES]);
                producer.send(message);
                if (sent % PER_TRANSACTION == 0 || sent == count) {
                    session.commit();
                }
            }
        } finally {
            connection.close();
        }
    }
}
