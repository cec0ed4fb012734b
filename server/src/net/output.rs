//! Bytes that wait to be written to one socket.

use std::collections::VecDeque;
use std::io::IoSlice;

use bytes::{Buf, Bytes};

/// From this size a body is shared with its message. Below it a copy is cheaper than a slice of its own.
const SHARE_FROM_BYTES: usize = 8 << 10;

/// Small pieces gathered in one buffer, with large bodies spliced in by reference. As a [`Buf`] it hands
/// them all to one vectored write.
#[derive(Debug, Default)]
pub(crate) struct Output {
    buffer: Vec<u8>,
    /// How much of `buffer` has been written.
    written: usize,
    /// Each body, with the offset in `buffer` before which it goes. None is empty.
    shared: VecDeque<(usize, Bytes)>,
    shared_bytes: usize,
}

/// A place in an [`Output`]. It holds until the next write to the socket.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mark {
    offset: usize,
    shared: usize,
    shared_bytes: usize,
}

impl Output {
    pub(crate) fn put(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    pub(crate) fn put_shared(&mut self, bytes: &Bytes) {
        if bytes.len() < SHARE_FROM_BYTES {
            self.put(bytes);
        } else {
            self.shared.push_back((self.buffer.len(), bytes.clone()));
            self.shared_bytes += bytes.len();
        }
    }

    pub(crate) fn mark(&self) -> Mark {
        Mark { offset: self.buffer.len(), shared: self.shared.len(), shared_bytes: self.shared_bytes }
    }

    pub(crate) fn bytes_since(&self, mark: Mark) -> usize {
        self.buffer.len() - mark.offset + self.shared_bytes - mark.shared_bytes
    }

    /// Puts a header in front of what was added since `mark`.
    pub(crate) fn insert(&mut self, mark: Mark, header: &[u8]) {
        let end = self.buffer.len();
        self.buffer.extend_from_slice(header);
        self.buffer.copy_within(mark.offset..end, mark.offset + header.len());
        self.buffer[mark.offset..][..header.len()].copy_from_slice(header);
        self.shared.range_mut(mark.shared..).for_each(|(offset, _)| *offset += header.len());
    }

    /// Takes back what was added since `mark`.
    pub(crate) fn truncate(&mut self, mark: Mark) {
        self.buffer.truncate(mark.offset);
        self.shared.truncate(mark.shared);
        self.shared_bytes = mark.shared_bytes;
    }

    /// The memory that it holds apart from shared bodies.
    pub(crate) fn capacity(&self) -> usize {
        self.buffer.capacity()
    }

    /// Gives back the memory that waiting bytes do not use.
    pub(crate) fn shrink(&mut self) {
        self.drop_written();
        self.buffer.shrink_to_fit();
        self.shared.shrink_to_fit();
    }

    fn drop_written(&mut self) {
        self.buffer.drain(..self.written);
        self.shared.iter_mut().for_each(|(offset, _)| *offset -= self.written);
        self.written = 0;
    }
}

impl Buf for Output {
    fn remaining(&self) -> usize {
        self.buffer.len() - self.written + self.shared_bytes
    }

    fn chunk(&self) -> &[u8] {
        match self.shared.front() {
            Some((offset, body)) if *offset == self.written => body,
            Some((offset, _)) => &self.buffer[self.written..*offset],
            None => &self.buffer[self.written..],
        }
    }

    fn chunks_vectored<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        let mut start = self.written;
        let last = self.shared.back().map_or(start, |(offset, _)| *offset);
        let pieces = self.shared.iter().flat_map(|(offset, body)| {
            [&self.buffer[std::mem::replace(&mut start, *offset)..*offset], &body[..]]
        });
        let pieces = pieces.chain([&self.buffer[last..]]).filter(|piece| !piece.is_empty());
        let mut filled = 0;
        for (slice, piece) in slices.iter_mut().zip(pieces) {
            *slice = IoSlice::new(piece);
            filled += 1;
        }
        filled
    }

    fn advance(&mut self, mut count: usize) {
        assert!(count <= self.remaining(), "more was written than was waiting");
        while count > 0 {
            let step = count.min(self.chunk().len());
            count -= step;
            match self.shared.front_mut() {
                Some((offset, body)) if *offset == self.written => {
                    body.advance(step);
                    self.shared_bytes -= step;
                    if body.is_empty() {
                        self.shared.pop_front();
                    }
                }
                _ => self.written += step,
            }
        }
        // Waiting until half is written means that a byte is moved once on average.
        if self.written * 2 >= self.buffer.len() {
            self.drop_written();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_body_is_not_copied() {
        let body = Bytes::from(vec![7; 1 << 20]);
        let mut output = Output::default();
        output.put_shared(&body);
        assert_eq!(output.chunk().as_ptr(), body.as_ptr());
        assert_eq!(output.capacity(), 0);
    }

    #[test]
    fn bytes_leave_in_order_however_the_writes_are_cut() {
        for seed in 0..50 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut output, mut model) = (Output::default(), Vec::new());
            for step in 0..60 {
                let (mark, start) = (output.mark(), model.len());
                for _ in 0..random.usize(..4) {
                    let length = if random.bool() { random.usize(..9) } else { SHARE_FROM_BYTES };
                    let piece = Bytes::from(vec![random.u8(..); length]);
                    output.put_shared(&piece);
                    model.extend_from_slice(&piece);
                }
                assert_eq!(output.bytes_since(mark), model.len() - start, "seed {seed}");
                if random.u8(..5) == 0 {
                    output.truncate(mark);
                    model.truncate(start);
                    output.shrink();
                } else {
                    output.insert(mark, &[step, 1]);
                    model.splice(start..start, [step, 1]);
                }
                let mut slices = [IoSlice::new(&[]); 4];
                let filled = output.chunks_vectored(&mut slices);
                let offered = slices[..filled].iter().map(|slice| &slice[..]).collect::<Vec<_>>().concat();
                assert!(model.starts_with(&offered), "seed {seed}");
                let written = random.usize(..=offered.len());
                output.advance(written);
                model.drain(..written);
            }
            assert!(output.copy_to_bytes(output.remaining()) == model, "seed {seed}");
        }
    }
}
