//! Every kernel against plain `f64` arithmetic, on each instruction set and over odd sizes.

use approx::assert_abs_diff_eq;
use ndarray::{Array1, Array2, Axis, s};

use super::affine::{Affine, Pick};
use super::noise::Draw;
use super::simd::{FORCED, available, map, vectorized};
use super::tree::Terms;
use super::update::{Penalties, Rule, Update};
use super::*;
use crate::random::Key;

const SIZES: [usize; 9] = [1, 3, 8, 9, 16, 17, 37, 50, 71];

fn on_each_instruction_set(test: impl Fn()) {
    for (name, level) in available() {
        println!("on {name}");
        FORCED.set(Some(level));
        test();
    }
}

fn on_each_shape(test: impl Fn(usize, usize)) {
    on_each_instruction_set(|| {
        SIZES.iter().for_each(|&rows| SIZES.iter().for_each(|&columns| test(rows, columns)))
    });
}

/// Values in −1..1 that `bf16` holds exactly.
fn random(rows: usize, columns: usize, seed: u64) -> Array2<f64> {
    let cell = |(row, column)| {
        Key(seed).child(row as u64).child(column as u64).below(256) as f64 / 128.0 - 1.0
    };
    Array2::from_shape_fn((rows, columns), cell)
}

/// The padding is NaN, so that a kernel that lets it in is found out.
fn matrix(values: &Array2<f64>) -> Matrix {
    let mut matrix = Matrix::zeros(values.nrows(), values.ncols(), padded(values.ncols()));
    matrix.flat_mut().fill(f32::NAN);
    values
        .indexed_iter()
        .for_each(|((row, column), &value)| matrix.row_mut(row)[column] = value as f32);
    matrix
}

fn array(matrix: &Matrix) -> Array2<f64> {
    Array2::from_shape_fn((matrix.rows(), matrix.columns()), |(row, column)| {
        matrix.row(row)[column].into()
    })
}

#[track_caller]
fn assert_near(found: &Array2<f64>, expected: &Array2<f64>, tolerance: f64) {
    assert_eq!(found.dim(), expected.dim());
    found
        .iter()
        .zip(expected)
        .for_each(|(found, expected)| assert_abs_diff_eq!(found, expected, epsilon = tolerance));
}

#[test]
fn products_are_exact_on_short_mantissas() {
    on_each_shape(|rows, columns| {
        for (depth, cuts) in [(1, &[][..]), (7, &[]), (33, &[16]), (77, &[16, 32, 64])] {
            let (a, b, bias) =
                (random(rows, depth, 1), random(depth, columns, 2), random(1, columns, 3));
            let (plain, turned, right, row) =
                (matrix(&a), matrix(&a.t().to_owned()), matrix(&b), matrix(&bias));
            for mixed in [false, rows.min(columns).min(depth) > 8] {
                let (mut out, [s1, s2, s3]) =
                    (matrix(&random(rows, columns, 4)), &mut <[Buffer; 3]>::default());
                let left = Left::prepare(plain.view(), mixed, s1);
                let right = Right::prepare(right.view(), &left, s2);
                multiply(
                    out.view_mut(),
                    left,
                    right,
                    cuts,
                    Merge::Biased(row.flat()),
                    &mut Prefetcher::empty(),
                );
                assert_eq!(array(&out), a.dot(&b) + &bias);
                multiply(
                    out.view_mut(),
                    Left::prepare_transposed(turned.view(), mixed, s3),
                    right,
                    cuts,
                    Merge::Add,
                    &mut Prefetcher::empty(),
                );
                assert_eq!(array(&out), 2.0 * a.dot(&b) + &bias);
            }
        }
    });
}

#[test]
fn subtrees_of_a_product_add_up_to_its_bits() {
    on_each_instruction_set(|| {
        let (a, b) =
            (matrix(&random(7, 128, 1).mapv(f64::sin)), matrix(&random(128, 19, 2).mapv(f64::sin)));
        let product = |depths: std::ops::Range<usize>| {
            let (mut out, mut scratch) = (Matrix::zeros(7, 19, 32), Buffer::empty());
            let cuts: Vec<usize> = (16..depths.len()).step_by(16).collect();
            let left = Left::new(a.view().select_columns(depths.clone()));
            let right = Right::prepare(b.view().select_rows(depths), &left, &mut scratch);
            multiply(out.view_mut(), left, right, &cuts, Merge::Replace, &mut Prefetcher::empty());
            out
        };
        for each in 1..=8 {
            let runs = (0..8).step_by(each).map(|first| first..(first + each).min(8));
            let subtrees = Vec::from_iter(runs.flat_map(tree::subtrees));
            let parts =
                Vec::from_iter(subtrees.iter().map(|it| product(16 * it.start..16 * it.end)));
            let (mut terms, mut sum) = (Terms::default(), Matrix::zeros(7, 19, 32));
            subtrees
                .into_iter()
                .zip(&parts)
                .for_each(|(leaves, part)| terms.push(leaves, part.flat()));
            tree::sum(sum.view_mut(), &terms, None);
            assert_eq!(array(&sum), array(&product(0..128)));
        }
    });
}

#[test]
fn neither_packing_nor_cutting_a_running_sum_changes_a_bit() {
    on_each_shape(|rows, columns| {
        let [a, b] = [rows, columns + 16].map(|width| matrix(&random(50, width, 1).mapv(f64::sin)));
        let product = |size: usize, is_packed: bool| {
            let (mut out, [s1, s2]) =
                (matrix(&Array2::zeros((rows, columns))), &mut <[Buffer; 2]>::default());
            for terms in (0..50).step_by(size).map(|first| first..(first + size).min(50)) {
                let left = Left::transposed(a.view().select_rows(terms.clone()));
                let right = b.view().block(terms, 0..columns);
                let (left, right) = match is_packed {
                    true => (left.packed(s1), Right::packed(right, &left, s2)),
                    false => (left, Right(right)),
                };
                multiply(out.view_mut(), left, right, &[], Merge::Add, &mut Prefetcher::empty());
            }
            array(&out)
        };
        assert_eq!(product(50, false), product(7, true));
    });
}

#[test]
fn copies_and_sums() {
    on_each_shape(|rows, columns| {
        let mut x = random(rows, columns, 1);
        let (mut turned, mut copy) =
            (Matrix::zeros(columns, rows, padded(rows)), matrix(&(&x * 0.0)));
        transpose(turned.view_mut(), matrix(&x).view());
        assert_eq!(array(&turned), x.t());
        sums::copy(copy.view_mut(), matrix(&x).view());
        assert_eq!(array(&copy), x);
        let mut unpadded = Array2::<f64>::zeros(x.dim());
        restore::unpad(unpadded.as_slice_mut().unwrap(), copy.view());
        assert_eq!(unpadded, x);
        let mut totals = Matrix::zeros(1, columns, padded(columns));
        multiply(
            totals.view_mut(),
            Left::ones(rows),
            Right(copy.view()),
            &[],
            Merge::Add,
            &mut Prefetcher::empty(),
        );
        assert_eq!(array(&totals).row(0), x.sum_axis(Axis(0)));
        let mut lengths = Vec::new();
        sums::lengths(copy.view(), |_, length| lengths.push(length));
        assert_eq!(lengths, x.pow2().sum_axis(Axis(1)).mapv(|sum| sum.sqrt() as f32).to_vec());
        let mut stepped = matrix(&x);
        sums::step_rows(stepped.view_mut(), copy.view(), copy.view(), |_| 3.0);
        assert_eq!(array(&stepped), &x * 4.0);
        assert!(sums::all_finite(copy.view()));
        let (mut lanes, mut squares) = (Matrix::zeros(rows, LINE, LINE), vec![0.0; rows]);
        sums::add_products(lanes.view_mut(), matrix(&x).view(), copy.view());
        sums::lane_totals(&mut squares, lanes.view());
        assert_eq!(squares, x.pow2().sum_axis(Axis(1)).mapv(|sum| sum as f32).to_vec());

        x[[rows - 1, columns - 1]] = f64::NAN;
        let (mut holes, filled) =
            (matrix(&x), x.mapv(|cell| if cell.is_nan() { 0.0 } else { cell }));
        assert!(!sums::all_finite(holes.view()));
        sums::fill_missing(
            copy.view_mut(),
            holes.view(),
            matrix(&(Array2::ones(x.dim()) * 3.0)).view(),
            [&[-1.0; 80], &[1.0; 80]],
        );
        assert_eq!(array(&copy), x.mapv(|cell| if cell.is_nan() { 1.0 } else { cell }));
        sums::zero_missing(holes.view_mut());
        assert_eq!(array(&holes), filled);
    });
}

#[test]
fn tanh_is_within_6_ulp() {
    let floats = (f32::MIN_POSITIVE.to_bits()..=f32::INFINITY.to_bits())
        .rev()
        .step_by(1009)
        .map(f32::from_bits);
    let inputs: Vec<f32> = floats.flat_map(|x| [x, -x]).collect();
    on_each_instruction_set(|| {
        let mut outputs = Matrix::zeros(1, inputs.len(), padded(inputs.len()));
        outputs.row_mut(0).copy_from_slice(&inputs);
        Activation::Tanh.apply(outputs.view_mut());
        for (&x, &found) in inputs.iter().zip(outputs.row(0)) {
            let expected = f64::from(x).tanh() as f32;
            assert!(
                found.to_bits().abs_diff(expected.to_bits()) <= 6 && found.abs() <= 1.0,
                "tanh({x}) = {found}"
            );
        }
    });
}

#[test]
fn exp_and_the_normal_quantile_are_within_their_bounds() {
    on_each_instruction_set(|| {
        let inputs: Vec<f32> = (-8000..8000).map(|i| i as f32 / 200.0).collect();
        let mut outputs = inputs.clone();
        vectorized!(LINE, simd => map(simd, &mut outputs, |x| math::exp(simd, x)));
        inputs.iter().zip(outputs).for_each(|(&x, y)| {
            assert_abs_diff_eq!(f64::from(y) / f64::from(x).exp(), 1.0, epsilon = 5e-6)
        });

        // Φ at these points, from any table of the normal distribution.
        let points = [-4.0, -3.0, -2.0, -1.0, -0.1, 0.5, 1.5, 2.5];
        let mut shares =
            [3.167e-5, 1.3499e-3, 0.02275, 0.158655, 0.460172, 0.691462, 0.933193, 0.99379];
        vectorized!(8, simd => map(simd, &mut shares, |u| math::normal_quantile(simd, u)));
        points
            .iter()
            .zip(shares)
            .for_each(|(point, found)| assert_abs_diff_eq!(found / point, 1.0, epsilon = 4e-3));
    });
}

#[test]
fn activations_and_their_derivatives() {
    let functions = [
        (Activation::Tanh, f64::tanh as fn(f64) -> f64),
        (Activation::Linear, |s| s),
        (Activation::Logistic, |s| 1.0 / (1.0 + (-s).exp())),
        (Activation::Relu, |s| s.max(0.0)),
    ];
    on_each_shape(|rows, columns| {
        let (sums, incoming) =
            (random(rows, columns, 1) * 8.0 + 1.0 / 64.0, random(rows, columns, 2));
        for (activation, function) in functions {
            let (mut outputs, mut deltas) = (matrix(&sums), matrix(&incoming));
            activation.apply(outputs.view_mut());
            assert_near(&array(&outputs), &sums.mapv(function), 4e-7);
            activation.chain(deltas.view_mut(), outputs.view(), 1.0);
            let slopes = sums.mapv(|s| (function(s + 1e-6) - function(s - 1e-6)) / 2e-6);
            assert_near(&array(&deltas), &(slopes * &incoming), 2e-6);
        }
    });
}

#[test]
fn losses_and_their_derivatives() {
    on_each_shape(|rows, columns| {
        let (outputs, mut targets) = (random(rows, columns, 1) * 4.0, random(rows, columns, 2));
        targets[[0, 0]] = f64::NAN;
        let (mut deltas, mut totals) = (matrix(&outputs), vec![1.0; padded(columns)]);
        loss::residuals(deltas.view_mut(), matrix(&targets).view(), None, 0.5, &mut totals);
        let residuals = (&outputs - &targets).mapv(|r| if r.is_nan() { 0.0 } else { r });
        assert_eq!(array(&deltas), &residuals * 0.5);
        totals
            .iter()
            .zip(residuals.pow2().sum_axis(Axis(0)))
            .for_each(|(found, sum)| assert_abs_diff_eq!(*found, 1.0 + sum, epsilon = 1e-3));

        let mut scores = Array2::zeros((rows, columns.max(2)));
        scores.slice_mut(s![.., -(columns as isize)..]).assign(&outputs);
        let expected = scores.exp() / scores.exp().sum_axis(Axis(1)).insert_axis(Axis(1));
        let (targets, mut found) = (random(rows, scores.ncols(), 3).abs() / 8.0, matrix(&scores));
        let scratch = &mut <[Buffer; 2]>::default();
        classes::softmax(found.view_mut(), matrix(&outputs).view(), &mut scratch[0]);
        assert_near(&array(&found), &expected, 2e-6);
        let (outputs, wanted) = (matrix(&outputs), matrix(&targets));
        let mut total = 0.0;
        classes::cross_entropy(
            deltas.view_mut(),
            outputs.view(),
            wanted.view(),
            2.0,
            scratch,
            &mut total,
        );
        let mut best = vec![0; rows];
        classes::best(&mut best, outputs.view(), &mut scratch[0]);
        for (best, scores) in best.into_iter().zip(scores.rows()) {
            assert_eq!(Some(best), scores.iter().position(|a| scores.iter().all(|b| a >= b)));
        }
        assert_abs_diff_eq!(total, -(&targets * expected.ln()).sum(), epsilon = 1e-3);
        let slopes = 2.0 * (expected * targets.sum_axis(Axis(1)).insert_axis(Axis(1)) - &targets);
        assert_near(&array(&deltas), &slopes.slice(s![.., -(columns as isize)..]).to_owned(), 2e-5);
    });
}

#[test]
fn updates_follow_their_rules_from_stored_gradients_and_inside_a_product() {
    on_each_shape(|rows, columns| {
        for rule in [Rule::Sgd { momentum: 0.5 }, Rule::Adam { beta1: 0.5, beta2: 0.75 }] {
            let penalties = Some(Penalties { decay: 0.125, elimination: 0.5, shrinkage: 0.125 });
            let update = Update { rule, rate: 0.25, penalties };
            let mut w = random(rows.next_multiple_of(2), columns, 1);
            let (mut first, mut second) = (&w * 0.0, &w * 0.0);
            let [mut stored, mut fused] = [(); 2].map(|()| matrix(&w));
            let mut moments = [(); 2].map(|()| Buffer::zeros(2 * fused.flat().len()));
            for step in 2..5 {
                // Well away from 0, where the direction of Adam's step would hang on rounding.
                let (a, b) = (random(w.nrows(), 3, step) + 2.0, random(3, columns, step) + 2.0);
                let (gradient, half) = (a.dot(&b), matrix(&(a.dot(&b) / 2.0)));
                update.apply(stored.flat_mut(), &mut moments[0], &Terms::leaves([half.flat(); 2]));
                let (a, b, merge) =
                    (matrix(&a), matrix(&b), Merge::Descend(&update, &mut moments[1]));
                multiply(
                    fused.view_mut(),
                    Left::new(a.view()),
                    Right(b.view()),
                    &[],
                    merge,
                    &mut Prefetcher::empty(),
                );

                let gradient = gradient + 0.25 * &w + &w / (1.0 + w.pow2()).pow2();
                (first, second) = (0.5 * first + &gradient, 0.75 * second + gradient.pow2());
                let direction =
                    if rule.moments() == 2 { &first / second.sqrt() } else { first.clone() };
                w = 0.875 * w - 0.25 * direction;
            }
            assert_near(&array(&stored), &w, 3e-5);
            assert_eq!(array(&stored), array(&fused));
        }
    });
}

#[test]
fn the_inverse_root_and_the_logarithm_are_within_their_bounds() {
    on_each_instruction_set(|| {
        let normal = f32::MIN_POSITIVE.to_bits()..f32::INFINITY.to_bits();
        let inputs: Vec<f32> =
            normal.step_by(1 << 14).map(|bits| f32::from_bits(bits + 77)).collect();
        let mut outputs = inputs.clone();
        vectorized!(LINE, simd => map(simd, &mut outputs, |x| {
            let (rough, correction) = math::inverse_root(simd, x);
            rough * correction * math::INVERSE_ROOT_SCALE
        }));
        for (&x, y) in inputs.iter().zip(outputs) {
            assert_abs_diff_eq!(f64::from(y) * f64::from(x).sqrt(), 1.0, epsilon = 2e-5);
        }
        let mut logarithms = inputs.clone();
        vectorized!(LINE, simd => map(simd, &mut logarithms, |x| math::ln(simd, x)));
        for (&x, y) in inputs.iter().zip(logarithms) {
            assert_abs_diff_eq!(f64::from(y) / f64::from(x).ln(), 1.0, epsilon = 1e-6);
        }
    });
}

#[test]
fn blank_columns_never_become_subnormal() {
    on_each_instruction_set(|| {
        for rule in [Rule::Sgd { momentum: 0.9 }, Rule::Adam { beta1: 0.9, beta2: 0.99 }] {
            for (decay, shrinkage) in [(0.0, 0.0), (0.1, 0.0), (0.0, 0.01)] {
                let penalties = Some(Penalties { decay, elimination: 0.0, shrinkage });
                let (mut weights, mut moments) = (matrix(&random(1, 16, 1)), vec![1.0; 32]);
                for _ in 0..20_000 {
                    let update = Update { rule, rate: 0.01, penalties };
                    update.apply(
                        weights.flat_mut(),
                        &mut moments,
                        &Terms::leaves([&[0.0; 16][..]]),
                    );
                    assert!(!weights.flat().iter().chain(&moments).any(|x| x.is_subnormal()));
                }
            }
        }
    });
}

#[test]
fn noise_has_its_distribution_and_ignores_how_cells_are_divided() {
    on_each_instruction_set(|| {
        let drawn = |draw: Draw<'_>| {
            let (mut whole, mut halves) =
                (matrix(&Array2::ones((2000, 53))), matrix(&Array2::ones((2000, 53))));
            noise::draw(whole.view_mut(), 0, Key(7), draw);
            noise::draw(halves.columns_mut(0..32), 0, Key(7), draw);
            noise::draw(halves.columns_mut(32..53), 32, Key(7), draw);
            assert_eq!(array(&whole), array(&halves));
            array(&whole)
        };
        let share = |cells: &Array2<f64>, value: f64| {
            cells.mapv(|cell| f64::from(cell == value)).mean().unwrap()
        };
        let normal = (drawn(Draw::Gaussian(2.0)) - 1.0) / 2.0;
        assert_near(&(normal.t().dot(&normal) / 2000.0), &Array2::eye(53), 0.11);
        for (power, moment, tolerance) in [(1, 0.0, 0.01), (2, 1.0, 0.02), (4, 3.0, 0.1)] {
            assert_abs_diff_eq!(normal.powi(power).mean().unwrap(), moment, epsilon = tolerance);
        }
        let masked = drawn(Draw::Mask(0.75));
        assert_abs_diff_eq!(share(&masked, 0.0), 0.75, epsilon = 0.005);
        assert_abs_diff_eq!(share(&masked, 4.0), 0.25, epsilon = 0.005);
        let [mut inputs, mut targets] =
            [1.0, 2.0].map(|cell| matrix(&Array2::from_elem((2000, 53), cell)));
        noise::hide(inputs.view_mut(), targets.view_mut(), 0, Key(7), |row| (row % 2) as f32 / 2.0);
        let (inputs, targets) = (array(&inputs), array(&targets));
        assert!(inputs.iter().zip(&targets).all(|(a, b)| a.is_nan() != b.is_nan()));
        assert_eq!(share(&inputs.slice(s![..;2, ..]).to_owned(), 1.0), 1.0);
        assert_abs_diff_eq!(share(&targets, 2.0), 0.25, epsilon = 0.005);
        let donors =
            Array2::from_shape_fn((4, 53), |(row, column)| (100 * row + 100 + column) as f32);
        let donors = donors.as_slice().unwrap();
        let swapped = drawn(Draw::Swap { probability: 0.4, donors, shape: (4, 53) });
        assert_abs_diff_eq!(share(&swapped, 1.0), 0.6, epsilon = 0.005);
        for donor in [100.0, 200.0, 300.0, 400.0] {
            let less_column = &swapped - Array1::range(0.0, 53.0, 1.0);
            assert_abs_diff_eq!(share(&less_column, donor), 0.1, epsilon = 0.005);
        }
        let salted = drawn(Draw::Either { probability: 0.2, low: &[-3.0; 64], high: &[5.0; 64] });
        for (value, expected) in [(-3.0, 0.1), (5.0, 0.1), (1.0, 0.8)] {
            assert_abs_diff_eq!(share(&salted, value), expected, epsilon = 0.005);
        }
    });
}

#[test]
fn rows_are_scaled_and_restored() {
    on_each_shape(|rows, columns| {
        let (x, centre) = (random(rows, columns, 1), random(1, columns, 2).row(0).to_owned());
        let [low, high, factor, spread] = [-0.5, 0.75, 4.0, 0.25].map(|value| vec![value; columns]);
        let affine = Affine { low, high, centre: centre.to_vec(), factor, spread };
        let (clipped, picked): (_, Vec<u32>) =
            (x.clamp(-0.5, 0.75), (0..rows as u32).rev().collect());
        let mut scaled = matrix(&x);
        affine.gather(scaled.view_mut(), x.t().to_owned().t(), Pick::Listed(&picked), 0);
        assert_eq!(array(&scaled).slice(s![..;-1, ..]), (&clipped - &centre) * 4.0);
        let by_columns = x.t().as_standard_layout().into_owned().reversed_axes();
        affine.gather(scaled.view_mut(), by_columns.view(), Pick::All, 0);
        assert_eq!(array(&scaled), (&clipped - &centre) * 4.0);
        let mut copy = &x * 0.0;
        copy_rows(copy.as_slice_mut().unwrap(), by_columns.view(), &picked);
        assert_eq!(copy.slice(s![..;-1, ..]), x);
        affine.gather(scaled.view_mut(), x.mapv(|cell| cell as f32).view(), Pick::All, 0);
        let (mut restored, mut errors) = (&x * 0.0, Array1::zeros(rows));
        affine.restore(restored.as_slice_mut().unwrap(), scaled.view());
        assert_eq!(restored, clipped);
        affine.squared_errors(
            errors.as_slice_mut().unwrap(),
            scaled.view(),
            x.view(),
            restore::Units::Original,
        );
        assert_eq!(errors, (clipped - &x).pow2().sum_axis(Axis(1)));
    });
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn the_caches_are_those_that_linux_lists() {
    let listed = |index: usize| {
        let size = std::fs::read_to_string(format!(
            "/sys/devices/system/cpu/cpu0/cache/index{index}/size"
        ));
        size.ok()?.trim().strip_suffix('K')?.parse::<usize>().ok().map(|kilobytes| kilobytes * 256)
    };
    // The cores of a hybrid processor differ, and this thread may be on any.
    match listed(0)
        .zip(listed(2))
        .filter(|_| !std::fs::exists("/sys/devices/cpu_atom").unwrap_or(true))
    {
        Some(sizes) => assert_eq!((caches().l1, caches().l2), sizes),
        None => println!("skipped: Linux lists no one size for each cache"),
    }
}

/// Members know their number and count their tasks. One of them fails in the given phase.
struct Greeting(usize);

impl team::Routine<(f32, usize)> for Greeting {
    fn exchange(
        &self,
        phase: usize,
        (index, tasks): &mut (f32, usize),
        messages: team::Messages<'_>,
    ) {
        assert!(*tasks % 500 == phase && (phase, *index) != (self.0, 1.0));
        for (sender, inbox) in messages.inboxes.iter().enumerate().filter(|_| phase > 0) {
            assert_eq!(inbox[..2], [sender as f32, phase as f32 - 1.0]);
        }
        messages.outbox[..2].copy_from_slice(&[*index, phase as f32]);
    }

    fn meanwhile(&self, _: usize, (_, tasks): &mut (f32, usize)) {
        *tasks += 1;
    }
}

#[test]
fn a_team_delivers_each_phase_s_messages_and_survives_a_panic() {
    for threads in [1, 2, 5] {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            let mut team = team::Team::new((0..4).map(|index| (index as f32, 0)), 2);
            team.run(500, &Greeting(usize::MAX));
            assert!(team.members().all(|member| member.1 == 500));
            let fail = || team.run(500, &Greeting(300));
            assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(fail)).is_err());
        });
    }
}
