//! The table of Smith and Waterman: each cell has the best score of an alignment that ends there.

use serrano::{Accumulator, Cx, Shared, finish_max, promise};

const MATCH: i64 = 2;
const MISMATCH: i64 = -1;
const GAP: i64 = -1;

fn cell(diagonal: i64, above: i64, left: i64, is_match: bool) -> i64 {
    (diagonal + if is_match { MATCH } else { MISMATCH }).max(above + GAP).max(left + GAP).max(0)
}

/// What a tile's neighbours need of it.
struct Edges {
    /// Its last row, after the cell to the left of that, which is the corner for the tile below.
    bottom: Vec<i64>,
    right: Vec<i64>,
}

pub async fn best_score<'env>(cx: Cx<'env>, first: &'env [char], second: &'env [char], side: usize) -> i64 {
    let best = finish_max(move |best| async move {
        let mut tiles_above: Vec<Option<Shared<Edges>>> = vec![None; second.len().div_ceil(side)];
        for rows in first.chunks(side) {
            let mut tile_to_left = None;
            for (columns, tile_above) in second.chunks(side).zip(&mut tiles_above) {
                let (put, edges) = promise();
                let (above, left) = (tile_above.replace(edges.clone()), tile_to_left.replace(edges));
                cx.spawn_after([above.clone(), left.clone()], async move {
                    let [above, left] = [&above, &left].map(|tile| tile.as_ref().and_then(Shared::try_get));
                    put.put(fill_tile(rows, columns, above, left, best));
                });
            }
        }
    });
    best.await.unwrap_or(0)
}

/// A tile on the table's edge has zeros in place of a neighbour.
fn fill_tile(
    rows: &[char],
    columns: &[char],
    above: Option<&Edges>,
    left: Option<&Edges>,
    best: Accumulator<i64>,
) -> Edges {
    let mut bottom = above.map_or_else(|| vec![0; columns.len() + 1], |tile| tile.bottom.clone());
    let mut right = left.map_or_else(|| vec![0; rows.len()], |tile| tile.right.clone());
    let mut highest = 0;
    for (a, left) in rows.iter().zip(&mut right) {
        let mut diagonal = std::mem::replace(&mut bottom[0], *left);
        for (b, above) in columns.iter().zip(&mut bottom[1..]) {
            *left = cell(diagonal, *above, *left, a == b);
            diagonal = std::mem::replace(above, *left);
            highest = highest.max(*left);
        }
    }
    best.put(highest);
    Edges { bottom, right }
}

pub fn best_score_serially(first: &[char], second: &[char]) -> i64 {
    let (mut previous, mut current) = (vec![0; second.len() + 1], vec![0; second.len() + 1]);
    let mut best = 0;
    for a in first {
        for (j, b) in second.iter().enumerate() {
            current[j + 1] = cell(previous[j], previous[j + 1], current[j], a == b);
            best = best.max(current[j + 1]);
        }
        std::mem::swap(&mut previous, &mut current);
    }
    best
}
