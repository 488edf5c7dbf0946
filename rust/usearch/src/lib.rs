//! USearch's graph of vectors, for src/models/retrieval/hnsw.cpp, which declares these functions again.
//!
//! # Safety
//! Each pointer must lead to as many values as its size says, or as the graph's vectors are wide.
#![allow(clippy::missing_safety_doc)]

use std::slice::{from_raw_parts, from_raw_parts_mut};
use usearch::{Index, IndexOptions, MetricKind, ScalarKind};

fn options(width: usize) -> IndexOptions {
    IndexOptions {
        dimensions: width,
        metric: MetricKind::IP,
        quantization: ScalarKind::F32,
        // A search is then as broad as the number of results that it is asked for.
        expansion_search: 1,
        ..Default::default()
    }
}

/// Gives null if there is no memory for it.
#[unsafe(no_mangle)]
pub extern "C" fn index_new(
    width: usize,
    links: usize,
    breadth: usize,
    items: usize,
    threads: usize,
) -> Option<Box<Index>> {
    let index = Index::new(&IndexOptions {
        connectivity: links,
        expansion_add: breadth,
        ..options(width)
    })
    .ok()?;
    index.reserve_capacity_and_threads(items, threads).ok()?;
    Some(Box::new(index))
}

#[unsafe(no_mangle)]
pub extern "C" fn index_free(_index: Option<Box<Index>>) {}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn index_add(index: &Index, item: u64, vector: *const f32) -> bool {
    index
        .add(item, unsafe { from_raw_parts(vector, index.dimensions()) })
        .is_ok()
}

#[unsafe(no_mangle)]
pub extern "C" fn index_size_saved(index: &Index) -> usize {
    index.serialized_length()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn index_save(index: &Index, bytes: *mut u8, size: usize) -> bool {
    index.save_to_buffer(unsafe { from_raw_parts_mut(bytes, size) }).is_ok()
}

/// Searches the bytes where they lie, so they must outlive it. Gives null unless they are a graph of that shape.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn index_view(width: usize, items: usize, bytes: *const u8, size: usize) -> Option<Box<Index>> {
    let index = Index::new(&options(width)).ok()?;
    unsafe { index.view_from_buffer(from_raw_parts(bytes, size)) }.ok()?;
    (index.dimensions() == width && index.size() == items).then(|| Box::new(index))
}

/// Writes the best items first, and leaves out the sorted `excluded`. Gives their number, or -1 on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn index_search(
    index: &Index,
    query: *const f32,
    excluded: *const i32,
    excluded_count: usize,
    items: *mut i32,
    breadth: usize,
) -> i64 {
    let excluded = match excluded_count {
        0 => &[],
        count => unsafe { from_raw_parts(excluded, count) },
    };
    let query = unsafe { from_raw_parts(query, index.dimensions()) };
    let is_wanted = |item: u64| excluded.binary_search(&(item as i32)).is_err();
    let Ok(found) = index.filtered_search(query, breadth, is_wanted) else {
        return -1;
    };
    for (place, item) in unsafe { from_raw_parts_mut(items, breadth) }
        .iter_mut()
        .zip(&found.keys)
    {
        *place = *item as i32;
    }
    found.keys.len() as i64
}
