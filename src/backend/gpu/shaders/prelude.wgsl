// What every dispatch starts with. `code.rs` explains the `$` and `#` of the other files.

const LANES = 256u;

// What changes from one dispatch to the next. It mirrors `Step`.
struct Step {
    key: vec2u,
    rows: u32,
    first: u32,
    loaded: u32,
    share: f32,
    first_correction: f32,
    second_correction: f32,
    reach: f32,
    nudge: f32,
    masking: f32,
    // The workgroup that each task of the dispatch ends before.
    ends: vec4u,
}
var<immediate> now: Step;

// Shader compilers may assume that there is no NaN, so a gap is a number that no cell reaches.
const GAP = 3e38f;

fn is_gap(cell: f32) -> bool {
    return cell >= GAP;
}

// Which places of the quad `j` are among the first `columns`.
fn within(j: u32, columns: u32) -> vec4<bool> {
    return 4 * j + vec4u(0, 1, 2, 3) < vec4u(columns);
}

fn ceiling(count: u32, size: u32) -> u32 {
    return (count + size - 1) / size;
}

var<workgroup> shares: array<f32, LANES>;

// The sum of a `share` from each lane of the workgroup.
fn team_sum(lane: u32, share: f32) -> f32 {
    workgroupBarrier();
    shares[lane] = share;
    workgroupBarrier();
    if lane < 16 {
        var sum = share;
        for (var other = 1u; other < 16; other++) {
            sum += shares[lane + 16 * other];
        }
        shares[lane] = sum;
    }
    workgroupBarrier();
    var sum = 0f;
    for (var other = 0u; other < 16; other++) {
        sum += shares[other];
    }
    return sum;
}

// θ(s).
fn activate(activation: u32, s: vec4f) -> vec4f {
    switch activation {
        case TANH: {
            // The built-in one is coarse on some cards, and overflows on others.
            let e = exp(-2 * abs(s));
            return select(sign(s) * (1 - e) / (1 + e), s - s * s * s / 3, abs(s) < vec4f(0.04));
        }
        case LOGISTIC: { return 1 / (1 + exp(min(-s, vec4f(80)))); }
        case RELU: { return select(s, vec4f(), s < vec4f()); }
        default: { return s; }
    }
}

// θ'(s), from y = θ(s).
fn slope(activation: u32, y: vec4f) -> vec4f {
    switch activation {
        case TANH: { return 1 - y * y; }
        case LOGISTIC: { return y * (1 - y); }
        case RELU: { return vec4f(y > vec4f()); }
        default: { return vec4f(1); }
    }
}
