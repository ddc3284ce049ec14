//! The overlay strategy.
