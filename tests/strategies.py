from hypothesis import strategies as st

from tunekit.distributions import FloatDistribution, IntDistribution

bounds = st.lists(st.floats(1e-9, 1e9), min_size=2, max_size=2).map(sorted)


integer_bounds = st.lists(st.integers(1, 10**6), min_size=2, max_size=2).map(sorted)


ranges = (
    st.builds(lambda b, log: FloatDistribution(*b, log=log), bounds, st.booleans())
    | st.builds(lambda b, log: IntDistribution(*b, log=log), integer_bounds, st.booleans())
    | st.builds(lambda b, n: IntDistribution(*b, step=n), integer_bounds, st.integers(1, 9))
    | st.builds(lambda n: FloatDistribution(-1, n, step=0.1), st.floats(0, 50))
)
