// The keys of `random.rs`, bit for bit. A key is the low and the high half of 64 bits.

fn plus(a: vec2u, b: vec2u) -> vec2u {
    let low = a.x + b.x;
    return vec2u(low, a.y + b.y + u32(low < a.x));
}

fn times(a: vec2u, b: vec2u) -> vec2u {
    let p = vec2u(a.x & 0xffff, a.x >> 16);
    let q = vec2u(b.x & 0xffff, b.x >> 16);
    let middle = p.y * q.x + ((p.x * q.x) >> 16);
    let carry = p.y * q.y + (middle >> 16) + (((middle & 0xffff) + p.x * q.y) >> 16);
    return vec2u(a.x * b.x, carry + a.x * b.y + a.y * b.x);
}

fn folded(x: vec2u, shift: u32) -> vec2u {
    return x ^ vec2u((x.x >> shift) | (x.y << (32 - shift)), x.y >> shift);
}

// SplitMix64's mixing of the key that is `count` places after this one.
fn mixed(key: vec2u, count: vec2u) -> vec2u {
    var x = plus(key, times(count, vec2u(0x7f4a7c15, 0x9e3779b9)));
    x = times(folded(x, 30), vec2u(0x1ce4e5b9, 0xbf58476d));
    x = times(folded(x, 27), vec2u(0x133111eb, 0x94d049bb));
    return folded(x, 31);
}

fn child(key: vec2u, index: u32) -> vec2u {
    return mixed(key, vec2u(index + 1, 0));
}

fn stream(key: vec2u, purpose: u32) -> vec2u {
    return mixed(key, vec2u(purpose, 0x80000000));
}

// A stream of the step that is under way.
fn step_stream(purpose: u32) -> vec2u {
    return stream(child(now.key, 0), purpose);
}

// A number in 0..limit.
fn below(key: vec2u, limit: u32) -> u32 {
    let carry = times(vec2u(key.x, 0), vec2u(limit, 0)).y;
    return plus(times(vec2u(key.y, 0), vec2u(limit, 0)), vec2u(carry, 0)).y;
}

fn draw(key: vec2u, column: u32) -> f32 {
    var x = (column + key.x) * 0x85ebca6b;
    x = (x ^ (x >> 13) ^ key.y) * 0xc2b2ae35;
    x = (x ^ (x >> 16)) * 0x85ebca6b;
    return bitcast<f32>((x >> 9) | 0x3f800001) - 1;
}

// The same fit as `kernels::math::normal_quantile`, so that both back ends add the same noise.
fn normal_quantile(u: f32) -> f32 {
    let bits = bitcast<u32>(4 * u * (1 - u));
    let f = bitcast<f32>((bits & 0x007fffff) | 0x3f800000) - 1;
    let w = 127 - f32(bits >> 23) - f * (1.4390142 + f * (-0.6799403 + f * (0.325588 - f * 0.084764)));
    return (2 * u - 1) * (1.2494115 + w * (0.24135816 + w * (1.3450005e-3 + w * (-4.032874e-4 + w * 1.0214174e-5))));
}

// What dropout multiplies the quad `j` of row `i` by, in the outputs of layer `number`.
fn kept(p: f32, number: u32, i: u32, j: u32) -> vec4f {
    if p == 0 {
        return vec4f(1);
    }
    let key = child(child(step_stream(DROPOUT), number), i);
    let u = vec4f(draw(key, 4 * j), draw(key, 4 * j + 1), draw(key, 4 * j + 2), draw(key, 4 * j + 3));
    return vec4f(u >= vec4f(p)) / (1 - p);
}
