"""The gallery's default parameters and right-hand sides, stated apart from it."""

import numpy as np

EQUATIONS = {}


def equation(**defaults):
    def register(field):
        EQUATIONS[field.__name__] = defaults, field

    return register


@equation(sigma=10, rho=28, beta=8 / 3)
def lorenz(t, x, y, z, sigma, rho, beta):
    return sigma * y - sigma * x, rho * x - y - x * z, x * y - beta * z


@equation(a=35, b=3, c=28)
def chen(t, x, y, z, a, b, c):
    return a * y - a * x, (c - a) * x - x * z + c * y, x * y - b * z


@equation(a=36, b=3, c=20)
def lu(t, x, y, z, a, b, c):
    return a * y - a * x, c * y - x * z, x * y - b * z


@equation(a=1, b=2.5, c=5, e=1, k=4, m=4)
def liu(t, x, y, z, a, b, c, e, k, m):
    return -a * x - e * y * y, b * y - k * x * z, -c * z + m * x * y


@equation(a=0.5, b=0.2, c=10)
def rossler(t, x, y, z, a, b, c):
    return -(y + z), x + a * y, b + x * z - c * z


@equation(a=1.1, gamma=0.87)
def rabinovich_fabrikant(t, x, y, z, a, gamma):
    dx = y * z - y + x * x * y + gamma * x
    return dx, 3 * x * z + x - x**3 + gamma * y, -2 * a * z - 2 * x * y * z


@equation(a=0.4, b=0.175)
def newton_leipnik(t, x, y, z, a, b):
    return y * (1 + 10 * z) - a * x, x * (5 * z - 1) - 0.4 * y, b * z - 5 * x * y


@equation(a=1, b=0.1, c=1)
def financial(t, x, y, z, a, b, c):
    return z + x * y - a * x, 1 - b * y - x * x, -x - c * z


@equation(b1=1.1, b2=1.1, b3=0.45, b4=1)
def genesio_tesi(t, x, y, z, b1, b2, b3, b4):
    return y, z, -b1 * x - b2 * y - b3 * z + b4 * x * x


@equation(b1=-5.5, b2=3.5, b3=0.8, b4=-1)
def arneodo(t, x, y, z, b1, b2, b3, b4):
    return y, z, -b1 * x - b2 * y - b3 * z + b4 * x**3


@equation(damping=0.15, amplitude=0.3, omega=1)
def duffing(t, x, y, damping, amplitude, omega):
    return y, x * (1 - x * x) - damping * y + amplitude * np.cos(omega * t)


@equation(mu=1)
def van_der_pol(t, x, y, mu):
    return y, -x - mu * (x * x - 1) * y


@equation(a=1, b=3)
def brusselator(t, x, y, a, b):
    return a - (b + 1) * x + x * x * y, b * x - x * x * y


@equation(a=1, b=0.5, c=0.75, d=0.25, r=0)
def lotka_volterra(t, x, y, a, b, c, d, r):
    return a * x - r * x * x - b * x * y, d * x * y - c * y


@equation(beta=0.4, gamma=0.1)
def sir(t, s, i, r, beta, gamma):
    return -beta * s * i, (beta * s - gamma) * i, gamma * i


@equation(I=1.24567, r=0.08, c=0.7, d=0.8)
def fitzhugh_nagumo(t, v, w, r, c, d, **current):
    return v * (1 - v * v / 3) - w + current["I"], r * v + r * c - r * d * w


@equation(I=3.25, a=1, b=3, c=1, d=5, epsilon=0.005, s=4, x0=-1.6180339887)
def hindmarsh_rose(t, x, y, z, a, b, c, d, epsilon, s, x0, **current):
    dx = x * x * (b - a * x) + y - z + current["I"]
    return dx, c - d * x * x - y, epsilon * (s * x - s * x0 - z)
