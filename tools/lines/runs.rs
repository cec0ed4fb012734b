//! A set of message numbers as ascending runs.

/// Invariant: the runs are inclusive, in order, and neither overlap nor touch.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Runs(Vec<(u64, u64)>);

impl FromIterator<(u64, u64)> for Runs {
    fn from_iter<I: IntoIterator<Item = (u64, u64)>>(runs: I) -> Self {
        let mut runs: Vec<_> = runs.into_iter().collect();
        runs.sort_unstable();
        runs.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1.saturating_add(1);
            if touches {
                kept.1 = kept.1.max(next.1);
            }
            touches
        });
        Self(runs)
    }
}

impl Runs {
    pub(crate) fn iter(&self) -> impl Iterator<Item = (u64, u64)> {
        self.0.iter().copied()
    }

    pub(crate) fn contains(&self, number: u64) -> bool {
        self.within(number, number).next().is_some()
    }

    /// The parts that lie from `first` to `last`.
    pub(crate) fn within(&self, first: u64, last: u64) -> impl DoubleEndedIterator<Item = (u64, u64)> {
        let rest = &self.0[self.0.partition_point(|run| run.1 < first)..];
        let inside = &rest[..rest.partition_point(|run| first <= last && run.0 <= last)];
        inside.iter().map(move |run| (run.0.max(first), run.1.min(last)))
    }

    /// The runs from 1 to `last` that it lacks.
    pub(crate) fn gaps(&self, last: u64) -> impl Iterator<Item = (u64, u64)> {
        let starts = [1].into_iter().chain(self.within(1, last).map(|run| run.1.saturating_add(1)));
        let ends = self.within(1, last).map(|run| run.0 - 1).chain([last]);
        starts.zip(ends).filter(|(first, last)| first <= last)
    }

    /// The fewest and shortest runs that pick the same numbers out of this set as the ascending `runs` do.
    pub(crate) fn pick(&self, runs: impl Iterator<Item = (u64, u64)>) -> Self {
        let mut picked: Vec<(u64, u64)> = Vec::new();
        for (first, last) in runs {
            let mut parts = self.within(first, last);
            let Some(head) = parts.next() else { continue };
            let end = parts.next_back().unwrap_or(head).1;
            match picked.last_mut() {
                Some(run) if self.within(run.1 + 1, head.0 - 1).next().is_none() => run.1 = end,
                _ => picked.push((head.0, end)),
            }
        }
        Self(picked)
    }
}
