use std::fs;
use std::path::{Path, PathBuf};

use crate::http::tests::harness::Site;

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

#[test]
fn every_asset_is_served_under_the_strict_policy() {
    let site = Site::start();
    let assets = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/http/console/assets");
    let files = files_under(&assets);
    assert_eq!(files.len(), super::FILES.len(), "files.rs must list each file in assets/");
    for file in files {
        let path = file.strip_prefix(&assets).unwrap().to_str().unwrap().trim_end_matches("index.html");
        let answer = site.get(&format!("/console/{path}"));
        assert_eq!(answer.text(), fs::read_to_string(&file).unwrap(), "{path}");
        assert_eq!(answer.header("content-security-policy"), Some(super::POLICY));
    }
    assert_eq!(site.get("/console/files.rs").status, 404);
}

#[test]
fn the_root_and_activemqs_address_lead_to_the_console() {
    let site = Site::start();
    for (path, target) in [("/", "console/"), ("/admin/", "../console/")] {
        let answer = site.get(path);
        assert_eq!((answer.status, answer.header("location")), (307, Some(target)));
    }
}
