//! The power is cut: the home and the project are on an ext4 image, which is copied with no sync.

mod cases;
mod machine;
mod sweep;
