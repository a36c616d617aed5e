use std::fs;

use berth_crds::manifests::files;

#[test]
fn committed_manifests_match_the_types() {
    for (path, expected) in files() {
        let committed = fs::read_to_string(&path).unwrap();
        assert!(committed == expected, "{} is out of date: run `cargo crds`", path.display());
    }
}

#[test]
fn each_crd_fits_the_annotation_that_client_side_apply_keeps_it_in() {
    for (path, yaml) in files().into_iter().filter(|(path, _)| !path.ends_with("api.md")) {
        let document: serde_json::Value = serde_saphyr::from_str(&yaml).unwrap();
        assert!(document.to_string().len() < 256 << 10, "{} is too large", path.display());
    }
}
