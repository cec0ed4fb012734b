//! CairnMQ's routing, dispatch and message stores.
