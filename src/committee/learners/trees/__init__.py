"""Our own trees and stumps."""
