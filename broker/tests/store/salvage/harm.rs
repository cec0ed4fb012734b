//! What disks and people do to files.

use fastrand::Rng;

use super::layout::{Files, Layout, META, segment_name, segment_number};

/// Harms one file, or swaps two, and says how. `foreign` makes the files of another store.
pub(super) fn inflict(
    files: &mut Files,
    layout: &Layout,
    foreign: impl FnOnce() -> Files,
    random: &mut Rng,
) -> String {
    let name = choose(files, layout, random);
    let Some(file) = files.get_mut(&name).filter(|file| !file.is_empty()) else {
        return format!("{name} spared");
    };
    // Most of a short store's bytes are unused, so chance alone would mostly miss.
    let used = layout.in_use.get(&name).and_then(|ranges| random.choice(ranges)).cloned();
    let offset = match (used, random.u8(0..10)) {
        (Some(used), 0) => used.start + random.usize(0..used.len().min(64)),
        (Some(used), 1) => used.end - 1 - random.usize(0..used.len().min(64)),
        (Some(used), 2..9) => random.usize(used),
        _ => random.usize(0..file.len()),
    }
    .min(file.len() - 1);
    match random.u8(0..16) {
        0..5 => {
            file[offset] ^= 1 << random.u8(0..8);
            format!("{name}: a bit flipped at {offset}")
        }
        5..9 => {
            let size = [64, 512, 512, 4096][random.usize(0..4)];
            let block = offset / size * size..((offset / size + 1) * size).min(file.len());
            file[block.clone()].fill(0);
            format!("{name}: {block:?} zeroed")
        }
        9 => {
            let block = offset..(offset + random.usize(1..700)).min(file.len());
            random.fill(&mut file[block.clone()]);
            format!("{name}: {block:?} overwritten")
        }
        10 | 11 => {
            let length = if random.u8(0..6) == 0 { 0 } else { offset };
            file.truncate(length);
            format!("{name}: cut to {length}")
        }
        12 | 13 => {
            files.remove(&name);
            format!("{name}: removed")
        }
        14 => {
            let other = choose(files, layout, random);
            let Some(second) = files.get(&other).cloned() else { return format!("{other} spared") };
            let first = files.insert(name.clone(), second).unwrap();
            files.insert(other.clone(), first);
            format!("{name}: swapped with {other}")
        }
        _ => {
            let mut foreign = foreign();
            *file = foreign.remove(&name).unwrap_or_else(|| foreign.pop_last().unwrap().1);
            format!("{name}: replaced by a file of another store")
        }
    }
}

fn choose(files: &Files, layout: &Layout, random: &mut Rng) -> String {
    match random.u8(0..12) {
        0 | 1 => "index".into(),
        2 => "snapshot".into(),
        3 => META.into(),
        4 | 5 => segment_name(layout.head),
        _ => {
            let segments = Vec::from_iter(files.keys().filter_map(|name| segment_number(name)));
            segment_name(random.choice(segments).unwrap_or(layout.head))
        }
    }
}
