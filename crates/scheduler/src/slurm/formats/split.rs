//! Splits a line at a delimiter with SIMD. Cells are so short that one bit mask per 64 bytes is faster than memchr.

use wide::i8x16;

const BLOCK_BYTES: usize = 64;
const VECTOR_BYTES: usize = 16;

/// The occurrences of a byte in one block.
struct BlockMatches {
    block_offset: usize,
    mask: u64,
}

impl BlockMatches {
    /// The iterator has a trusted length, so `Vec::extend` checks its capacity only once.
    #[inline]
    fn into_offsets(mut self) -> impl Iterator<Item = usize> {
        (0..self.mask.count_ones()).map(move |_| {
            let offset = self.block_offset + self.mask.trailing_zeros() as usize;
            self.mask &= self.mask.wrapping_sub(1);
            offset
        })
    }
}

#[inline]
fn for_each_block(needle: u8, line: &[u8], mut handle_matches: impl FnMut(BlockMatches)) {
    let (blocks, tail) = line.as_chunks::<BLOCK_BYTES>();
    let mut padded_tail = [!needle; BLOCK_BYTES];
    padded_tail[..tail.len()].copy_from_slice(tail);
    for (index, block) in blocks.iter().chain([&padded_tail]).enumerate() {
        let vector_masks = block.as_chunks::<VECTOR_BYTES>().0.iter().map(|vector| {
            i8x16::from_array(vector.map(|byte| byte as i8)).simd_eq(i8x16::splat(needle as i8)).to_bitmask() as u64
        });
        let mask = vector_masks.rev().fold(0, |mask, vector_mask| mask << VECTOR_BYTES | vector_mask);
        handle_matches(BlockMatches { block_offset: BLOCK_BYTES * index, mask });
    }
}

/// Appends each cell that the non-empty `delimiter` terminates, and returns the rest of `line`.
#[inline]
pub(super) fn split_terminated_cells<'a>(line: &'a str, delimiter: &[u8], cells: &mut Vec<&'a str>) -> &'a str {
    let mut cell_start = 0;
    for_each_block(delimiter[0], line.as_bytes(), |matches| {
        if delimiter.len() == 1 {
            let mut start = cell_start;
            cells.extend(matches.into_offsets().map(|offset| &line[std::mem::replace(&mut start, offset + 1)..offset]));
            cell_start = start;
            return;
        }
        for offset in matches.into_offsets() {
            if offset >= cell_start && line.as_bytes()[offset..].starts_with(delimiter) {
                cells.push(&line[std::mem::replace(&mut cell_start, offset + delimiter.len())..offset]);
            }
        }
    });
    &line[cell_start..]
}
