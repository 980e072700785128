"""Loss + feature map + penalty + rows, as the value, gradient and curvature of one vector."""
