"""Each public function, and the result that it returns."""
