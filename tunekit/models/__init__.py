"""Predictive models of a study's results, learning curves, costs and rejections."""
