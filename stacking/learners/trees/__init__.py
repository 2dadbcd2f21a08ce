"""Gradient-boosted trees and random forests."""
