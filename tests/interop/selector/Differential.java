import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.Writer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.EnumSet;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import javax.jms.InvalidSelectorException;
import javax.jms.JMSException;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.filter.BinaryExpression;
import org.apache.activemq.filter.Expression;
import org.apache.activemq.filter.MessageEvaluationContext;
import org.apache.activemq.selector.SelectorParser;
import org.apache.activemq.util.MarshallingSupport;

/**
 * Compares the two evaluators, telling false from unknown. A disagreement is excused only if the selector's
 * spelling, or the values that the Java client finds for one of its operations, invite a known difference.
 */
class Differential {
    private static final int MESSAGES_EACH = 8;
    private static final String REFUSED = "refused";
    /** Stands for the value of an expression that makes the Java client throw. */
    private static final Object FAILURE = new Object();

    private final Map<String, Integer> counts = new TreeMap<>();
    private final List<String> unexplained = new ArrayList<>();

    public static void main(String[] arguments) throws Exception {
        Generator generator = new Generator(Long.parseLong(arguments[1]));
        Differential differential = new Differential();
        Process ours = new ProcessBuilder(arguments[0]).redirectError(ProcessBuilder.Redirect.INHERIT).start();
        try (Writer questions = ours.outputWriter(StandardCharsets.UTF_8)) {
            BufferedReader answers = ours.inputReader(StandardCharsets.UTF_8);
            for (int left = Integer.parseInt(arguments[2]); left > 0; left--) {
                Generator.Sample sample = generator.selector();
                List<ActiveMQMessage> messages = new ArrayList<>();
                questions.write(sample.text());
                while (messages.size() < MESSAGES_EACH) {
                    ActiveMQMessage message = generator.message();
                    messages.add(message);
                    questions.write("\t" + encode(message));
                }
                questions.append('\n').flush();
                String answer = answers.readLine();
                if (answer == null) {
                    throw new IOException("the evaluator ended at " + sample.text() + ", seed " + arguments[1]);
                }
                differential.compare(sample, messages, answer);
            }
        }
        differential.counts.forEach((what, count) -> System.out.printf("%7d %s%n", count, what));
        differential.unexplained.stream().limit(20).forEach(System.out::println);
        System.out.printf("%d unexplained disagreements over %s selectors, seed %s%n",
            differential.unexplained.size(), arguments[2], arguments[1]);
        System.exit(differential.unexplained.isEmpty() && ours.waitFor() == 0 ? 0 : 1);
    }

    private static String encode(ActiveMQMessage message) throws IOException {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        MarshallingSupport.marshalPrimitiveMap(message.getProperties(), new DataOutputStream(bytes));
        return message.getPriority() + " " + message.isPersistent() + " " + message.getRedeliveryCounter() + " "
            + (message.getType() == null ? "-" : message.getType()) + " "
            + HexFormat.of().formatHex(bytes.toByteArray());
    }

    private void compare(Generator.Sample sample, List<ActiveMQMessage> messages, String ours) throws Exception {
        Expression theirs = parse(sample.text());
        if ((theirs == null) != ours.equals(REFUSED)) {
            disagree("selectors refused by one only", sample.invited(), sample.text() + ": ours " + ours);
            return;
        }
        count(theirs == null ? "selectors refused by both" : "selectors accepted by both");
        // What a mutilated selector now means is not known, so nothing could excuse a disagreement about it.
        for (int at = 0; theirs != null && !sample.mutilated() && at < messages.size(); at++) {
            ActiveMQMessage message = messages.get(at);
            Object value = value(theirs, message);
            char verdict = value == null || value == FAILURE ? 'U' : value.equals(true) ? 'T' : 'F';
            if (verdict == ours.charAt(at)) {
                count("verdicts that agree: " + verdict);
                continue;
            }
            Set<Difference> invited = EnumSet.copyOf(sample.invited());
            for (Generator.Operation operation : sample.operations()) {
                inspect(operand(operation.left(), message), operation.operator(), operand(operation.right(), message),
                    invited);
            }
            if (value == FAILURE) {
                invited.add(Difference.WRONG_TYPE);
            }
            disagree("verdicts that differ", invited,
                "%s: ours %s, Java's %s, on %s".formatted(sample.text(), ours.charAt(at), verdict, typed(message)));
        }
    }

    private static void inspect(Object left, String operator, Object right, Set<Difference> invited) {
        boolean isEquality = operator.equals("=") || operator.equals("<>");
        if (isEquality && right == null) {
            invited.add(Difference.ABSENT_ON_THE_RIGHT);
        }
        if (isEquality && left instanceof byte[] && left == right) {
            invited.add(Difference.WRONG_TYPE);
        }
        if (operator.equals("+") && left instanceof String) {
            if (right instanceof Float || right instanceof Double || right instanceof byte[]) {
                invited.add(Difference.JOINED_FRACTION);
            }
        }
        if (!"+-*/%".contains(operator) && left instanceof Number a && right instanceof Number b) {
            boolean isNarrower = b instanceof Byte || b instanceof Short && !(a instanceof Byte)
                || b instanceof Float && a instanceof Double;
            if (isNarrower && a.getClass() != b.getClass()) {
                invited.add(Difference.NUMBER_WIDTH);
            }
            if (isNanOrNegativeZero(a) || isNanOrNegativeZero(b)) {
                invited.add(Difference.NAN_OR_NEGATIVE_ZERO);
            }
        }
    }

    private static boolean isNanOrNegativeZero(Number number) {
        return Double.isNaN(number.doubleValue()) || Double.compare(number.doubleValue(), -0.0) == 0;
    }

    private static Object operand(String text, ActiveMQMessage message) throws JMSException {
        return value(((BinaryExpression) SelectorParser.parse("(" + text + ") IS NULL")).getLeft(), message);
    }

    private static Expression parse(String text) {
        try {
            return SelectorParser.parse(text);
        } catch (InvalidSelectorException refusal) {
            return null;
        }
    }

    private static Object value(Expression expression, ActiveMQMessage message) throws JMSException {
        MessageEvaluationContext context = new MessageEvaluationContext();
        context.setMessageReference(message);
        try {
            return expression.evaluate(context);
        } catch (RuntimeException wrongType) {
            return FAILURE;
        }
    }

    private static Map<String, String> typed(ActiveMQMessage message) throws IOException {
        Map<String, String> shown = new TreeMap<>();
        message.getProperties().forEach((name, value) ->
            shown.put(name, value == null ? "null" : value.getClass().getSimpleName() + " " + value));
        return shown;
    }

    /** A disagreement that invites several differences is counted under the first. */
    private void disagree(String what, Set<Difference> invited, String detail) {
        if (invited.isEmpty()) {
            unexplained.add(detail);
        } else {
            count(what + ": " + invited.iterator().next());
        }
    }

    private void count(String what) {
        counts.merge(what, 1, Integer::sum);
    }
}
