"""The grower for single trees and forests: one tree a thread, on the ranks of exact values."""
