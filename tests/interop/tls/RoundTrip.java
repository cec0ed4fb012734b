import javax.jms.Connection;
import javax.jms.Queue;
import javax.jms.Session;
import javax.jms.TextMessage;
import org.apache.activemq.ActiveMQConnectionFactory;

/** Sends a message of many TLS records to the broker at a URL, and fails unless it comes back. */
public final class RoundTrip {
    private RoundTrip() {
    }

    public static void main(String[] arguments) throws Exception {
        Connection connection = new ActiveMQConnectionFactory(arguments[0]).createConnection();
        try {
            connection.start();
            Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
            Queue queue = session.createQueue("orders");
            String text = "two teas ".repeat(500_000);
            session.createProducer(queue).send(session.createTextMessage(text));
            TextMessage received = (TextMessage) session.createConsumer(queue).receive(60_000);
            if (!text.equals(received.getText())) {
                throw new AssertionError("the message changed");
            }
        } finally {
            connection.close();
        }
    }
}
