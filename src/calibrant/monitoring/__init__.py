"""Keeping a calibrator true from night to night: what arrived, what drifted, and who is the champion."""
