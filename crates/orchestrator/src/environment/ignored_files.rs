//! Which of the ignored files that a session writes are saved. A strategy whose files are elsewhere brings no others home.

/// The most that is saved of a session.
pub const MAX_BYTES: u64 = 100 << 20;
/// The same, in files.
pub const MAX_FILES: usize = 10_000;

/// Folders that a tool makes again by itself.
pub const CACHE_FOLDERS: &[&str] = &[
    "node_modules",
    "target",
    ".venv",
    "venv",
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".tox",
    ".nox",
    ".gradle",
    ".next",
    ".nuxt",
    ".svelte-kit",
    ".turbo",
    ".parcel-cache",
    ".pnpm-store",
    ".cache",
    ".direnv",
    ".dart_tool",
    ".zig-cache",
    ".stack-work",
    "_build",
    "DerivedData",
    "Pods",
];
/// Files that mark their folder as such, whatever its name.
pub const CACHE_MARKS: &[&str] = &["CACHEDIR.TAG", "CMakeCache.txt", "pyvenv.cfg"];
