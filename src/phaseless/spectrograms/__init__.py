"""A sound from its spectrogram: a start from the phase's gradient, and steps on slow twists."""
