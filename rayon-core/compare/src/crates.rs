//! Three crates that use rayon themselves.

use crate::workloads::{Workload, digest, mix};
use image::{Luma, Rgb, RgbImage};
use jwalk::{Parallelism, WalkDir};
use ndarray::parallel::prelude::*;
use ndarray::{Array2, Axis, Zip, s};
use std::fs;
use std::path::PathBuf;

pub const ALL: &[Workload] = &[
    ("ndarray: a stencil and row sums", stencil),
    ("image: draw and recolour", || Box::new(picture)),
    ("jwalk, in a pool that it builds: 1,365 folders", walk),
];

fn stencil() -> Box<dyn FnMut() -> u64> {
    let start =
        Array2::from_shape_fn((600, 600), |(row, column)| (mix((row * 600 + column) as u64) % 256) as f64);
    let (mut grid, mut next) = (start.clone(), start.clone());
    Box::new(move || {
        grid.assign(&start);
        for _ in 0..10 {
            Zip::from(next.slice_mut(s![1..-1, 1..-1])).and(grid.windows((3, 3))).par_for_each(
                |cell, near| {
                    *cell = (near[[0, 1]] + near[[1, 0]] + near[[1, 2]] + near[[2, 1]]) / 4.0;
                },
            );
            std::mem::swap(&mut grid, &mut next);
        }
        digest(grid.axis_iter(Axis(0)).into_par_iter().map(|row| row.sum().to_bits()).collect::<Vec<_>>())
    })
}

fn picture() -> u64 {
    let escape_time = |x: u32, y: u32| {
        let (real, imaginary) = (f64::from(x) / 200.0 - 2.0, f64::from(y) / 200.0 - 1.0);
        let step = |&(a, b): &(f64, f64)| Some((a * a - b * b + real, 2.0 * a * b + imaginary));
        let orbit = std::iter::successors(Some((0.0, 0.0)), step);
        Luma([orbit.take(60).take_while(|(a, b)| a * a + b * b < 4.0).count() as u8])
    };
    let grey = image::GrayImage::from_par_fn(600, 400, escape_time);
    let mut colour = RgbImage::new(600, 400);
    colour.par_enumerate_pixels_mut().for_each(|(x, y, pixel)| {
        let Luma([level]) = grey[(x, y)];
        *pixel = Rgb([level * 4, level, 255 - level]);
    });
    digest(colour.iter().map(|&byte| byte.into()))
}

/// Four folders in each folder, five deep.
struct Tree(PathBuf);

impl Tree {
    fn grow() -> Tree {
        let root = std::env::temp_dir().join(format!("serrano-compare-{}", std::process::id()));
        for leaf in 0..1 << 10 {
            let path: PathBuf = (0..5).map(|level| ((leaf >> (2 * level)) & 3).to_string()).collect();
            fs::create_dir_all(root.join(path)).unwrap();
        }
        Tree(root)
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.0);
    }
}

fn walk() -> Box<dyn FnMut() -> u64> {
    let tree = Tree::grow();
    Box::new(move || {
        let Tree(root) = &tree;
        let pool = Parallelism::RayonNewPool(rayon::current_num_threads());
        digest(WalkDir::new(root).sort(true).parallelism(pool).min_depth(1).into_iter().map(|entry| {
            let entry = entry.unwrap();
            mix(entry.depth as u64 * 256 + u64::from(entry.file_name.as_encoded_bytes()[0]))
        }))
    })
}
