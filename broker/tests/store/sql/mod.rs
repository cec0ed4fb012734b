//! The SQL store in each dialect.

mod activemq;
mod failures;
mod proxy;
mod site;
mod tables;
mod urls;

use self::site::Site;
use crate::conformance::suite;

suite!(sqlite, Site::sqlite().map(Site::fixture));
suite!(postgres, Site::postgres().map(Site::fixture));
suite!(mysql, Site::mysql().map(Site::fixture));
