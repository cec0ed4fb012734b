import java.io.IOException;
import java.util.ArrayList;
import java.util.EnumSet;
import java.util.List;
import java.util.Locale;
import java.util.Random;
import java.util.Set;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.MessageId;

/** Makes selectors and messages from few names and values, so that they often meet. */
class Generator {
    /** An operator within a selector, with the text of its operands. */
    record Operation(String left, String operator, String right) {}

    /** A selector, the differences that its spelling invites, and the operations whose values may invite more. */
    record Sample(String text, Set<Difference> invited, List<Operation> operations, boolean mutilated) {}

    private static final Object[] NUMBERS = {
        0, 1, 1, 2, 2, 5, 5, 8, -1, -5, Integer.MAX_VALUE, Integer.MIN_VALUE, 0L, 1L, 5L, 5_000_000_000L,
        Long.MAX_VALUE, Long.MIN_VALUE, 0.5, 2.5, 5.0, 0.1, -1.0, 1e300, 2.5f, 0.1f, 16777216f, 16777217,
    };
    private static final String[] STRINGS = {"", "a", "b", "ab", "aab", "A", "a_b", "a%", "a!", "a.", "5", "'", "北😀"};
    private static final Object[] ODDITIES = {
        (byte) 5, (byte) -1, (short) 5, (short) 2, Double.NaN, -0.0, 'a', "a\nb", null, true, 1, "a", new byte[] {1},
    };

    private final Random random;
    private Set<Difference> invited;
    private List<Operation> operations;

    Generator(long seed) {
        random = new Random(seed);
    }

    ActiveMQMessage message() throws IOException {
        ActiveMQMessage message = new ActiveMQMessage();
        message.setMessageId(new MessageId("ID:a:1:2:3"));
        message.setDestination(new ActiveMQQueue("a"));
        message.setPriority((byte) random.nextInt(10));
        message.setPersistent(random.nextBoolean());
        message.setRedeliveryCounter(random.nextInt(3));
        message.setType(oneIn(4) ? null : pick("a", "ab"));
        for (String name : List.of("n", "m", "$k_1", "s", "t", "p", "q")) {
            Object usual = "st".contains(name) ? pick(STRINGS) : "pq".contains(name) ? oneIn(2) : any(NUMBERS);
            if (!oneIn(10)) {
                message.setProperty(name, oneIn(8) ? any(ODDITIES) : usual);
            }
        }
        return message;
    }

    Sample selector() {
        invited = EnumSet.noneOf(Difference.class);
        operations = new ArrayList<>();
        String text = condition(random.nextInt(4));
        if (!oneIn(8)) {
            return new Sample(text, invited, operations, false);
        }
        List<String> words = new ArrayList<>(List.of(text.split(" ")));
        words.remove(random.nextInt(words.size()));
        if (words.stream().anyMatch("NOT"::equalsIgnoreCase)) {
            invited.add(Difference.NOT_PRECEDENCE);
        }
        if (words.contains("-9223372036854775808")) {
            invited.add(Difference.UNSUPPORTED); // its sign may now be a subtraction, which leaves it beyond a long
        }
        return new Sample(words.isEmpty() ? "(" : String.join(" ", words), invited, List.of(), true);
    }

    private String condition(int depth) {
        return switch (depth == 0 ? -1 : random.nextInt(7)) {
            case 0, 1 -> condition(depth - 1) + word(" AND ") + condition(depth - 1);
            case 2, 3 -> condition(depth - 1) + word(" OR ") + condition(depth - 1);
            case 4 -> "( " + condition(depth - 1) + " )";
            case 5 -> word("NOT ( ") + condition(depth - 1) + " )";
            default -> oneIn(30) ? rarity() : predicate();
        };
    }

    private String rarity() {
        return switch (random.nextInt(6)) {
            case 0 -> invite(Difference.NOT_PRECEDENCE, "NOT " + predicate());
            case 1 -> invite(Difference.JAVA_SPELLING, pick("n = 2.5f", "n > 0L", "n = 0x5L", "城市 IS NULL"));
            case 2 -> invite(Difference.JAVA_SPELLING, "2147483647 + 1L > 0");
            case 3 -> invite(Difference.UNSUPPORTED, pick("REGEX('a', s)", "n < 99999999999999999999"));
            case 4 -> pick("n = NULL", "s > 'a'", "n IN ( 1 )", "n = 09", "n != 1", "1", "s LIKE 'a' ESCAPE 'ab'");
            default -> operation("( " + predicate() + " )", pick("=", "<>"), pick("p", "TRUE"));
        };
    }

    private String predicate() {
        String not = oneIn(3) ? word(" NOT") : "";
        return switch (random.nextInt(12)) {
            case 0, 1, 2 -> operation(number(2), pick("=", "<>", "<", "<=", ">", ">="), number(1));
            case 3, 4 -> operation(string(), pick("=", "<>"), string());
            case 5 -> operation(name(), pick("=", "<>", "<", ">="), name());
            case 6 -> between(number(1), not, number(1), number(0));
            case 7 -> stringName() + not + word(" IN ( ") + quoted() + (" , " + quoted()).repeat(random.nextInt(6))
                + " )";
            case 8, 9 -> string() + not + word(" LIKE ") + pattern();
            case 10 -> (oneIn(4) ? number(1) : name()) + word(" IS") + not + word(" NULL");
            default -> oneIn(2) ? flag() : operation(flag(), pick("=", "<>"), flag());
        };
    }

    private String between(String value, String not, String low, String high) {
        operation(value, ">=", low);
        operation(value, "<=", high);
        return value + not + word(" BETWEEN ") + low + word(" AND ") + high;
    }

    private String pattern() {
        StringBuilder pattern = new StringBuilder(" /* like */ '");
        for (int left = random.nextInt(5); left > 0; left--) {
            pattern.append(pick("%", "%", "%", "_", "_", "a", "a", "b", "!", "!_", "!%", ".", "''", "😀", "\\"));
        }
        return pattern.append(oneIn(3) ? word("' ESCAPE ") + pick("'!'", "'!'", "'\\'", "'%'") : "'").toString();
    }

    /** Brackets only what the precedence of the operators does not already group. */
    private String number(int depth) {
        if (depth == 0 || oneIn(2)) {
            return factor(depth);
        }
        return oneIn(2) ? term(depth) : operation(number(depth - 1), pick("+", "-"), term(depth - 1));
    }

    private String term(int depth) {
        return depth == 0 ? factor(0) : operation(term(depth - 1), pick("*", "/", "%"), factor(depth - 1));
    }

    private String factor(int depth) {
        return switch (random.nextInt(12)) {
            case 0 -> depth == 0 ? "+ n" : "( " + number(depth - 1) + " )";
            case 1 -> "- " + factor(depth);
            case 2 -> pick("JMSPriority", "JMSXDeliveryCount", "JMSXGroupSeq", "JMSTimestamp", "JMSExpiration", "N");
            case 3 -> pick("2147483647", "2147483648", "5000000000L", "9223372036854775807", "-9223372036854775808");
            case 4, 5, 6 -> pick("0", "1", "2", "5", "0x5", "0XfF", "010", "2.5", ".5", "5.", "25E-1", "0.1", "1e300");
            default -> pick("n", "m", "$k_1");
        };
    }

    private String string() {
        return oneIn(12) ? operation(stringName(), "+", oneIn(2) ? quoted() : name())
            : oneIn(3) ? quoted() : stringName();
    }

    private String stringName() {
        return oneIn(5) ? pick("JMSType", "JMSDeliveryMode", "JMSMessageID", "JMSDestination", "JMSReplyTo",
            "JMSCorrelationID", "JMSXGroupID", "JMSXUserID") : pick("s", "t");
    }

    private String quoted() {
        String header = pick("PERSISTENT", "NON_PERSISTENT", "ID:a:1:2:3", "queue://a");
        return "'" + (oneIn(5) ? header : pick(STRINGS)).replace("'", "''") + "'";
    }

    private String flag() {
        return pick("p", "q", "p", "q", "JMSRedelivered", word("TRUE"), word("FALSE"));
    }

    private String name() {
        return pick("n", "m", "s", "t", "p", "q");
    }

    private String operation(String left, String operator, String right) {
        operations.add(new Operation(left, operator, right));
        return left + " " + operator + " " + right;
    }

    private String invite(Difference difference, String text) {
        invited.add(difference);
        return text;
    }

    private String word(String keyword) {
        return oneIn(5) ? keyword.toLowerCase(Locale.ROOT) : keyword;
    }

    private boolean oneIn(int chances) {
        return random.nextInt(chances) == 0;
    }

    private String pick(String... choices) {
        return choices[random.nextInt(choices.length)];
    }

    private Object any(Object[] choices) {
        return choices[random.nextInt(choices.length)];
    }
}
