fn main() {
    // The library defines the driver's symbols, and forwards them. If PyTorch or CuPy has loaded the driver first, its
    // own symbols would else take their place.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic");
}
