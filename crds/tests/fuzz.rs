//! Whatever a value's parser accepts is within its limits, and can be written and read back.

use berth_crds::{
    Delay, HostList, IndexList, Indices, Percent, hostlist,
    indices::MAX_INDEX,
    quantity::{self, amount},
};
use berth_fuzz::Fuzz;
use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

#[test]
fn fuzz_host_lists() {
    let samples = &["n[01-16,20],login", "r[1-2]n[8-10].example b009", "a-1,a-2,a-10"];
    Fuzz { cases: 3000, samples, tokens: "[ ] , - . n [1-3] [09-11]" }.text(|text| {
        let list = match text.parse::<HostList>() {
            Ok(list) => list,
            Err(error) => {
                assert!(error.to_string().len() < 700);
                return false;
            }
        };
        let names = list.names().take(200).sorted().dedup().collect_vec();
        assert!(names.iter().all(|name| (1..=253).contains(&name.len())));
        let compressed = hostlist::compress(names.iter().map(String::as_str));
        assert_eq!(compressed.parse::<HostList>().unwrap().names().sorted().collect_vec(), names);
        assert!(hostlist::abridge(names.iter().map(String::as_str)).len() < 260);
        true
    });
}

#[test]
fn fuzz_indices() {
    let samples = &["0-999", "1-100:2, 200", "7,3-5,999990-1000000:5"];
    Fuzz { cases: 1000, samples, tokens: ", - : % 1-9" }.text(|text| {
        let Ok(IndexList { indices, .. }) = text.to_owned().try_into() else { return false };
        assert!(
            (1..=MAX_INDEX.into()).contains(&indices.len()) && indices.max() <= Some(MAX_INDEX)
        );
        assert_eq!(Indices::try_from(indices.to_string()).as_ref(), Ok(&indices));
        true
    });
}

#[test]
fn fuzz_packed_indices() {
    // An array of values, and a run.
    let samples = &["roaring:OjAAAAEAAAAAAAIAEAAAAAEAAwAFAA==", "roaring:OzAAAAEAAGMAAQAAAGMA"];
    Fuzz { cases: 3000, samples, tokens: "A AAAA //// = ==" }.text(|text| {
        let Ok(indices) = Indices::try_from(text.to_owned()) else { return false };
        assert!(indices.abridge(100).len() < 130);
        assert_eq!(indices.iter().take(1000).count() as u64, indices.len().min(1000));
        true
    });
}

#[test]
fn fuzz_quantities() {
    let (samples, tokens) = (&["4Gi", "500m", "1.5", "12e6"], "Ki Ei n u m k E e e- . + -");
    Fuzz { cases: 5000, samples, tokens }.text(|text| {
        let given = Quantity(text.into());
        let Some((units, millis)) = amount("memory", &given).zip(amount("cpu", &given)) else {
            return false;
        };
        assert!(millis == quantity::MAX || units == millis.div_ceil(1000), "{units} {millis}");
        for (resource, value) in [("memory", units), ("cpu", millis)] {
            assert_eq!(amount(resource, &quantity::quantity(resource, value)), Some(value));
        }
        true
    });
}

#[test]
fn fuzz_times() {
    let samples = &["90s", "1d2h30m5s", "02:30:00", "1-12:00:00"];
    Fuzz { cases: 5000, samples, tokens: "d h m s : -" }.text(|text| {
        let Ok(delay) = text.parse::<Delay>() else { return false };
        assert_eq!(delay.to_string().parse(), Ok(delay));
        true
    });
}

#[test]
fn fuzz_percentages() {
    Fuzz { cases: 1000, samples: &["25%", "100%"], tokens: "% ." }.text(|text| {
        let Ok(percent) = Percent::try_from(text.to_owned()) else { return false };
        assert!(percent.0 <= 100);
        assert_eq!(percent.to_string().try_into(), Ok(percent));
        true
    });
}
