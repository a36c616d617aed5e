//! Licenses.

use berth_crds::LicenseStatus;
use kube::core::DeserializeGuard;

use super::{Version, View, readable};

#[derive(Debug)]
pub struct License {
    pub version: Version,
    pub count: u32,
    pub status: Option<LicenseStatus>,
}

impl View for License {
    type Object = DeserializeGuard<berth_crds::License>;

    fn of(license: Self::Object) -> Option<Self> {
        let berth_crds::License { metadata, spec, status } = readable(license)?;
        Some(Self { version: Version::of(metadata)?, count: spec.count, status })
    }
}
