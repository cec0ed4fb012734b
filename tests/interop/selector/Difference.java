/** The ways in which CairnMQ's selectors differ on purpose. docs/compatibility.md explains each. */
enum Difference {
    NUMBER_WIDTH,
    ABSENT_ON_THE_RIGHT,
    NOT_PRECEDENCE,
    WRONG_TYPE,
    NAN_OR_NEGATIVE_ZERO,
    JOINED_FRACTION,
    JAVA_SPELLING,
    UNSUPPORTED
}
