//! CairnMQ's listeners, wire protocols and configuration.
