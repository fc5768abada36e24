//! All eigenvalues of a symmetric matrix, and as many eigenvectors as are wanted.
//!
//! Householder reflections make the matrix tridiagonal, and implicit QL sweeps of rotations make that
//! diagonal (Golub and Van Loan, section 8.3). So `A = Z·Λ·Zᵀ`, where `Z` is the product of all reflections
//! and rotations. Those are kept, and an eigenvector is `Z` applied to a unit vector.

use ndarray::{Array2, ArrayView2, Axis, aview1};

use super::algebra::reciprocal;
use crate::kernels::symmetric::{Cells, SQUARE, STRIP, reflect, rotate, update_and_multiply};
use crate::kernels::{interrupt, threads};
use crate::{Error, Result};

/// What is nothing beside a matrix whose largest cell is 1.
const NEGLIGIBLE: f64 = f64::EPSILON / 128.0;
/// Two or three nearly always find an eigenvalue.
const MOST_SWEEPS: usize = 64;

pub struct Spectrum {
    /// From the largest down.
    pub values: Vec<f64>,
    /// Where each lies on the diagonal.
    places: Vec<usize>,
    /// Each `v` of a reflection `I − v·vᵀ`, the last one first. Any cells that it lacks are 0.
    reflections: Vec<Vec<f64>>,
    /// Each sweep's first cell, and the cosine and sine for every pair of cells from there on.
    sweeps: Vec<(usize, Vec<[f64; 2]>)>,
}

impl Spectrum {
    /// From the `lower` triangle of a positive semi-definite matrix, whose largest cell is on its diagonal.
    pub fn of(lower: ArrayView2<'_, f64>) -> Result<Self> {
        let (side, largest) =
            (lower.nrows(), lower.diag().fold(0.0, |most, cell| cell.abs().max(most)));
        let (mut diagonal, mut beside, reflections) = tridiagonal(lower, reciprocal(largest));
        let sweeps = diagonalise(&mut diagonal, &mut beside)
            .ok_or(Error::NoConvergence { components: side, dimensions: side })?;
        let mut places = Vec::from_iter(0..side);
        places.sort_by(|&a, &b| diagonal[b].total_cmp(&diagonal[a]));
        let values = places.iter().map(|&place| diagonal[place] * largest).collect();
        Ok(Self { values, places, reflections, sweeps })
    }

    /// The eigenvectors of the first `count` values, one in each row.
    pub fn vectors(&self, count: usize, threads: usize) -> Array2<f64> {
        let mut vectors = Array2::zeros((count, self.values.len()));
        let strips = vectors.axis_chunks_iter_mut(Axis(0), STRIP).zip(self.places.chunks(STRIP));
        threads::for_each(threads.min(self.values.len() / 48), strips, |(mut out, places)| {
            let mut strip = vec![Cells([0.0; STRIP]); self.values.len()];
            places.iter().enumerate().for_each(|(vector, &place)| strip[place].0[vector] = 1.0);
            for (first, rotations) in self.sweeps.iter().rev() {
                rotate(&mut strip[*first..], rotations);
            }
            self.reflections.iter().for_each(|v| reflect(&mut strip, v));
            for (vector, mut out) in out.outer_iter_mut().enumerate() {
                out.iter_mut().zip(&strip).for_each(|(out, cells)| *out = cells.0[vector]);
            }
        });
        vectors
    }
}

/// The diagonal of the tridiagonal form of `factor × lower`, the cells after those, and the reflections.
fn tridiagonal(lower: ArrayView2<'_, f64>, factor: f64) -> (Vec<f64>, Vec<f64>, Vec<Vec<f64>>) {
    let side = lower.nrows();
    // An odd number of cache lines keeps rows from evicting each other.
    let (padded, stride) = (side.next_multiple_of(SQUARE), (side.div_ceil(SQUARE) | 1) * SQUARE);
    let mut room = vec![0.0; padded * stride + SQUARE];
    let aligned = room.as_ptr().align_offset(64).min(SQUARE);
    let a = &mut room[aligned..];
    for i in 0..side {
        for j in 0..(i + 1).next_multiple_of(SQUARE).min(side) {
            a[i * stride + j] = factor * lower[[i.max(j), i.min(j)]];
        }
    }

    let (mut diagonal, mut beside, mut reflections) =
        (vec![0.0; side], vec![0.0; side], Vec::new());
    // The matrix is still owed `A ← A − v·wᵀ − w·vᵀ`, which the next pass over it makes.
    let [mut v, mut w, mut u, mut p] = [(); 4].map(|()| vec![0.0; padded]);
    for i in (0..side).rev() {
        interrupt::check();
        let row = a[i * stride..][..=i].iter().zip(v.iter().zip(&w));
        u.iter_mut().zip(row).for_each(|(u, (a, (v_j, w_j)))| *u = a - v[i] * w_j - w[i] * v_j);
        diagonal[i] = u[i];
        u[i..].fill(0.0);
        let Some(last) = i.checked_sub(1) else { break };

        // Reflecting along `u` leaves only the last cell of the row before the diagonal.
        let others = aview1(&u[..last]).dot(&aview1(&u[..last]));
        beside[last] = u[last];
        if others > NEGLIGIBLE * NEGLIGIBLE {
            beside[last] = -(others + u[last] * u[last]).sqrt().copysign(u[last]);
            u[last] -= beside[last];
            let scale = (-beside[last] * u[last]).sqrt().recip();
            u[..i].iter_mut().for_each(|cell| *cell *= scale);
            reflections.push(u[..i].to_vec());
        } else {
            u.fill(0.0);
        }
        let len = i.next_multiple_of(SQUARE);
        update_and_multiply((a, stride), [&v, &w, &u], &mut p[..len]);
        // w = p − (u·p / 2) u
        let half = aview1(&u[..i]).dot(&aview1(&p[..i])) / 2.0;
        w.iter_mut().zip(p.iter().zip(&u)).for_each(|(w, (p, u))| *w = p - half * u);
        w[i..].fill(0.0);
        std::mem::swap(&mut v, &mut u);
    }
    reflections.reverse();
    (diagonal, beside, reflections)
}

/// Rotates until the diagonal `d` holds the eigenvalues and the cells `e` beside it are negligible. Returns
/// the sweeps, unless they do not converge.
fn diagonalise(d: &mut [f64], e: &mut [f64]) -> Option<Vec<(usize, Vec<[f64; 2]>)>> {
    let mut sweeps = Vec::new();
    for first in 0..d.len() {
        interrupt::check();
        for count in 0.. {
            let is_split = |&i: &usize| {
                e[i].abs() <= NEGLIGIBLE.max(f64::EPSILON / 4.0 * (d[i].abs() + d[i + 1].abs()))
            };
            let last = (first..d.len() - 1).find(is_split).unwrap_or(d.len() - 1);
            if last == first {
                break;
            } else if count == MOST_SWEEPS {
                return None;
            }
            // Wilkinson's shift is the eigenvalue of the first 2 × 2 block that is nearer its first cell.
            let ratio = (d[first + 1] - d[first]) / (2.0 * e[first]);
            let mut g = d[last] - d[first] + e[first] / (ratio + ratio.hypot(1.0).copysign(ratio));
            let (mut c, mut s, mut p) = (1.0, 1.0, 0.0);
            let mut rotations = vec![[1.0, 0.0]; last - first];
            for i in (first..last).rev() {
                let (f, b) = (s * e[i], c * e[i]);
                // Nothing here is far above 1, so only the smallest need `hypot`'s care.
                let squared = f * f + g * g;
                e[i + 1] = if squared > 1e-200 { squared.sqrt() } else { f.hypot(g) };
                (c, s) = if e[i + 1] > 0.0 { (g / e[i + 1], f / e[i + 1]) } else { (1.0, 0.0) };
                let below = d[i + 1] - p;
                let r = (d[i] - below) * s + 2.0 * c * b;
                (p, g, rotations[i - first]) = (s * r, c * r - b, [c, s]);
                d[i + 1] = below + p;
            }
            (d[first], e[first], e[last]) = (d[first] - p, g, 0.0);
            sweeps.push((first, rotations));
        }
    }
    Some(sweeps)
}

#[test]
fn it_solves_matrices_with_repeated_close_and_graded_eigenvalues() {
    let wave = |i: usize, j: usize| ((i * i + 3 * j * j + i * j) as f64).sin();
    let products = |side, rank, decay: f64| {
        let root = Array2::from_shape_fn((side, rank), |(i, j)| wave(i, j) * decay.powi(i as i32));
        root.dot(&root.t())
    };
    // Wilkinson's matrix, raised to be definite, has pairs of eigenvalues that all but coincide.
    let wilkinson = Array2::from_shape_fn((41, 41), |(i, j)| match i.abs_diff(j) {
        0 => i.abs_diff(20) as f64 + 2.0,
        distance => f64::from(distance == 1),
    });
    let mut matrices =
        vec![wilkinson, Array2::zeros((3, 3)), Array2::eye(9), Array2::ones((50, 50))];
    matrices.extend(
        [
            (1, 1, 1.0),
            (2, 2, 1.0),
            (8, 8, 1.0),
            (67, 3, 1.0),
            (150, 150, 1.0),
            (90, 90, 0.1),
            (40, 40, 3.0),
        ]
        .map(|(side, rank, decay)| products(side, rank, decay)),
    );
    matrices.push(products(70, 2, 1.0) * 1e-13 + Array2::<f64>::eye(70));
    for matrix in matrices {
        let (spectrum, side) = (Spectrum::of(matrix.view()).unwrap(), matrix.nrows());
        let (z, values) = (spectrum.vectors(side, 2), aview1(&spectrum.values));
        let is_within =
            |error: Array2<f64>, bound: f64| error.iter().all(|cell| cell.abs() <= bound);
        assert!(is_within(z.dot(&z.t()) - Array2::<f64>::eye(side), 2e-14), "{side}");
        assert!(is_within((&z.t() * &values).dot(&z) - &matrix, 2e-14 * values[0]), "{side}");
        assert_eq!(spectrum.vectors(1, 1).row(0), z.row(0));
    }
}
